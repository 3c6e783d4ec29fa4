//! GPU inference in CubeCL, Burn's kernel language. Sizes are run-time arguments, so a fixed set of shaders serves
//! every model and session. Rows are zero-padded to a multiple of four values.

mod backbone;
mod buffers;
mod episodes;
mod evofa;
mod heads;
mod layout;
mod linear_map;
mod matmul;
mod queue;

pub use backbone::{Backbone, BackboneWeights, G2gWeights};
pub use buffers::read_tensor;
pub use episodes::EpisodeKernels;
pub use heads::HeadWeights;
pub use layout::SourceInput;
pub use linear_map::map_rows;
