//! Custom feature sets, defined by the calling program.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use crate::FeatureSet;

/// Custom feature sets, keyed by their names in recipes and architectures.
#[derive(Clone, Default)]
pub struct CustomFeatureSets(BTreeMap<String, Arc<dyn FeatureSet>>);

/// An architecture names a feature set that is not registered.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "the inputs {0:?} are a feature set of another program, which alone can find them in a \
     position; use that program"
)]
pub struct MissingFeatureSetError(pub String);

impl CustomFeatureSets {
    /// Adds a set, replacing any other of that name.
    pub fn with(mut self, name: &str, set: impl FeatureSet + 'static) -> Self {
        self.0.insert(name.to_owned(), Arc::new(set));
        self
    }

    /// Adds each set of `others` whose name is not registered yet.
    pub fn with_fallbacks(mut self, others: &Self) -> Self {
        let overrides = std::mem::replace(&mut self.0, others.0.clone());
        self.0.extend(overrides);
        self
    }

    /// The set of that name.
    pub fn get(&self, name: &str) -> Option<&Arc<dyn FeatureSet>> {
        self.0.get(name)
    }

    /// The names, in order.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str)
    }
}

impl fmt::Debug for CustomFeatureSets {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.names()).finish()
    }
}

/// Compares the names only.
impl PartialEq for CustomFeatureSets {
    fn eq(&self, other: &Self) -> bool {
        self.names().eq(other.names())
    }
}
