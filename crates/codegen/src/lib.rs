//! Generates dependency-free C++17 or Rust that evaluates a headerless net, with incremental updates.
//!
//! The code is in `templates/`, one file a topic and language. The modules here fill in its constants from the
//! net's [`NetworkSpec`](nnue_format::NetworkSpec), its file layout and its blocks' index tables.
//!
//! ```
//! use nnue_codegen::{Language, generate};
//! use nnue_format::headerless::{Architecture, Network};
//!
//! let network = Network::zeroed(Architecture::simple(128))?;
//! let files = generate(&network.into(), Language::Cpp)?;
//! assert_eq!(files[0].name, "nnue.hpp");
//! assert!(files[0].text.contains("constexpr int L1 = 128;"));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod error;
mod first_layer;
mod inputs;
mod language;
mod layers;
mod loader;
mod template;
mod vectors;

use nnue_features::{CustomFeatureSets, Factors, Features};
use nnue_format::AnyNetwork;

pub use error::Error;
pub use language::Language;
use loader::Loader;
use template::Context;
pub use vectors::generate_games;

/// One generated file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct GeneratedFile {
    /// Its name, which the other files rely on.
    pub name: &'static str,
    /// Its contents.
    pub text: String,
}

/// Returns the inference code for nets of the architecture of `network`, an example program, and test vectors.
///
/// # Errors
///
/// If the net has a header, a custom feature set, or arithmetic that the templates do not implement.
pub fn generate(network: &AnyNetwork, language: Language) -> Result<[GeneratedFile; 3], Error> {
    let spec = network.to_spec();
    let mut loader = Loader::new(network, &spec, language)?;
    let features = Features::from_inputs(&spec.blocks, Factors::Off, &CustomFeatureSets::default())?;
    let mut context = Context::default();
    context.set("architecture", network.architecture());
    inputs::describe_inputs(&spec, &features, &mut loader, &mut context)?;
    layers::describe_layers(network, &spec, &mut loader, &mut context)?;
    loader.describe_file(&mut context);
    let [code, example] =
        language.list_templates().map(|(name, template)| GeneratedFile { name, text: context.render(template) });
    Ok([code, example, GeneratedFile { name: "vectors.txt", text: vectors::format_vectors(network)? }])
}
