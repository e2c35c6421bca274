//! The stack keys and the stack table of an architecture.

use crate::spec::{LayerStackSelector, PieceCountBuckets, StackKey};
use crate::{Architecture, Layout};

impl Architecture {
    /// How a position selects one of the stored stacks.
    pub fn get_stack_selector(&self) -> LayerStackSelector {
        self.stack_selector.clone().unwrap_or_else(|| build_piece_count_selector(self.stacks))
    }

    /// Sets `stack_selector`, and `stacks` to match.
    ///
    /// ```
    /// use nnue_format::Preset;
    ///
    /// let architecture = Preset::Sfnnv20.architecture();
    /// let selector = architecture.get_stack_selector().with_table(&[187; 192])?;
    /// let remapped = architecture.with_stack_selector(selector);
    /// assert_eq!((remapped.stacks, remapped.preset()), (1, Some(Preset::Sfnnv20)));
    /// # Ok::<(), nnue_format::spec::StackSelectorError>(())
    /// ```
    #[must_use]
    pub fn with_stack_selector(self, selector: LayerStackSelector) -> Self {
        let stacks = selector.stack_count();
        let stack_selector = Some(selector).filter(|selector| *selector != build_piece_count_selector(stacks));
        Self { stacks, stack_selector, ..self }
    }

    /// The same architecture with one stored stack for each combination of its stack keys.
    #[must_use]
    pub fn without_stack_table(&self) -> Self {
        match &self.stack_selector {
            Some(selector) if selector.stack_count() < selector.raw_count() => {
                let identity = LayerStackSelector::new(selector.keys().to_vec());
                self.clone().with_stack_selector(identity.expect("the keys of a selector are valid"))
            }
            _ => self.clone(),
        }
    }

    /// The number of buckets of the piece count's stack key, if there is that key.
    pub fn piece_count_buckets(&self) -> Option<usize> {
        let Some(selector) = &self.stack_selector else {
            return Some(self.stacks);
        };
        selector.keys().iter().find(|key| matches!(key, StackKey::PieceCount(_))).map(StackKey::state_count)
    }

    /// Without the stack table if files store it: there it is data of the net, like the weights.
    #[must_use]
    pub fn without_stored_stack_table(&self) -> Self {
        if self.layout == Layout::StackTable { self.without_stack_table() } else { self.clone() }
    }
}

fn build_piece_count_selector(stack_count: usize) -> LayerStackSelector {
    LayerStackSelector::from_piece_count(PieceCountBuckets::proportional(stack_count))
}
