//! Plots of NNUE weights and training runs.
//!
//! Each [`Figure`] is an SVG document whose heat maps are embedded PNGs of one pixel a weight, so
//! drawing needs no fonts. Figures come in [`Section`]s, and [`page`] joins those into one HTML
//! page that refers to no other file.
//!
//! ```
//! use nnue_format::Network;
//! use nnue_plot::{Neurons, Section, Weights, page};
//!
//! let network = Network::zeroed("small,l1=16".parse()?)?.into();
//! let section = Section::weights("net", &Weights::of("my <net>", &network), &Neurons::Strongest);
//! assert_eq!(section.figures()[0].name(), "net-pieces");
//! assert!(page(&[section]).contains("my &lt;net&gt;"));
//! # Ok::<(), nnue_format::ArchitectureError>(())
//! ```

mod distribution;
mod draw;
mod figures;
mod page;
mod section;
mod strongest;
mod views;
mod weights;

pub use distribution::Distributions;
pub use draw::Figure;
pub use figures::{Epoch, Run};
pub use page::{has_figure, is_page, page};
pub use section::{Neurons, Section};
pub use weights::Weights;
