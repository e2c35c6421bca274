//! A network's weights, optimizer state and gradient on the device.

use std::mem::offset_of;

use super::arguments::{Layer, Totals};
use super::deferral::Deferral;
use super::driver::{DeviceAllocator, Gpu, Memory};
use super::layers::describe_arithmetic;
use super::layout::{Layout, Region};
use super::links::Links;
use super::mirror::Pointer;
use super::shards::Shards;
use crate::{Buffer, Error, Precision, Tensor, Topology};

const VARIANCE_SUM_INDEX: usize = offset_of!(Totals, variance_sum) / size_of::<f64>();

pub(super) struct Network {
    pub(super) gpu: Gpu,
    pub(super) topology: Topology,
    pub(super) layout: Layout,
    /// One per [`Buffer`]. Those that not every optimizer uses are empty until [`Self::reserve`].
    buffers: Vec<Memory<f32>>,
    /// All zeros between steps.
    pub(super) gradient: Memory<f32>,
    pub(super) quantized: Memory<u8>,
    /// The buffer that `quantized` was made from, unless that has been written since.
    pub(super) quantized_source: Option<Buffer>,
    pub(super) links: Vec<Links>,
    pub(super) row_addresses: Memory<u32>,
    pub(super) layers: Memory<Layer>,
    /// One [`Totals`].
    pub(super) totals: Memory<f64>,
    pub(super) deferral: Deferral,
    /// `None` without a process group.
    pub(super) shards: Option<Shards>,
    /// Whether the buffers are stale in the other ranks' shards.
    pub(super) is_sharded: bool,
}

/// Device pointers to a tensor's real rows.
#[derive(Clone, Copy)]
pub(super) struct TensorPointers {
    pub(super) quantized: Pointer<u8>,
    pub(super) gradient: Pointer<f32>,
    pub(super) stride: u32,
}

impl Network {
    pub(super) fn new(gpu: &Gpu, allocator: &mut DeviceAllocator<'_>, topology: Topology) -> Result<Self, Error> {
        let layout = Layout::new(&topology);
        let allocate_buffer = |buffer| allocator.zeros(if Buffer::REQUIRED.contains(buffer) { layout.len } else { 0 });
        let mut network = Self {
            gpu: gpu.clone(),
            buffers: Buffer::ALL.iter().map(allocate_buffer).collect::<Result<_, _>>()?,
            gradient: allocator.zeros(layout.len)?,
            quantized: allocator.zeros(layout.quantized_bytes)?,
            quantized_source: None,
            links: Links::create_all(allocator, &topology, &layout)?,
            layers: allocator.uninitialized(0)?,
            row_addresses: allocator.copy_of(&layout.get_row_addresses())?,
            totals: allocator.zeros(size_of::<Totals>() / size_of::<f64>())?,
            deferral: Deferral::new(allocator, topology.transformer.rows())?,
            shards: None,
            is_sharded: false,
            topology,
            layout,
        };
        network.layers = allocator.copy_of(&network.describe_layers())?;
        Ok(network)
    }

    fn describe_layers(&self) -> Vec<Layer> {
        (0..self.topology.stack.layer_count()).map(|layer| self.describe_layer(layer)).collect()
    }

    /// Allocates `buffer` as zeros, unless it is allocated.
    pub(super) fn reserve(&mut self, buffer: Buffer) -> Result<(), Error> {
        if self.buffers[buffer as usize].len() == 0 {
            self.buffers[buffer as usize] = self.gpu.allocate(|allocator| allocator.zeros(self.layout.len))?;
        }
        Ok(())
    }

    /// Replaces all that depends on the element types. The layout of the flat arrays does not.
    pub(super) fn set_precision(&mut self, precision: Precision) -> Result<(), Error> {
        self.replay_all_rows()?;
        let topology = Topology { precision, ..self.topology.clone() };
        let layout = Layout::new(&topology);
        (self.quantized, self.row_addresses) = self.gpu.allocate(|allocator| {
            Ok((allocator.zeros(layout.quantized_bytes)?, allocator.copy_of(&layout.get_row_addresses())?))
        })?;
        if let Some(shards) = &mut self.shards {
            shards.set_layout(&layout);
        }
        (self.topology, self.layout, self.quantized_source) = (topology, layout, None);
        self.layers.write(0, &self.describe_layers())
    }

    /// Null pointers for a tensor that the network does not have.
    pub(super) fn get_pointers(&self, tensor: Tensor) -> TensorPointers {
        match self.layout.get_regions(tensor).next() {
            Some(region @ Region { quantized: Some((_, offset)), .. }) => TensorPointers {
                quantized: self.quantized.start().add(*offset),
                gradient: self.gradient.start().add(region.offset),
                stride: region.stride() as u32,
            },
            _ => TensorPointers { quantized: Pointer::NULL, gradient: Pointer::NULL, stride: 0 },
        }
    }

    pub(super) fn get_pointer(&self, buffer: Buffer, region: &Region) -> Pointer<f32> {
        self.buffers[buffer as usize].start().add(region.offset)
    }

    fn describe_layer(&self, layer: usize) -> Layer {
        let (weights, bias) = (self.get_pointers(Tensor::Weight(layer)), self.get_pointers(Tensor::Bias(layer)));
        Layer {
            weights: weights.quantized.cast(),
            bias: bias.quantized.cast(),
            d_weights: weights.gradient,
            d_bias: bias.gradient,
            stride: weights.stride,
            bias_stride: bias.stride,
            ..describe_arithmetic(&self.topology, layer)
        }
    }

    pub(super) fn check_gathered(&self) -> Result<(), Error> {
        (!self.is_sharded).then_some(()).ok_or(Error::Sharded)
    }

    pub(super) fn gather_shards(&mut self) -> Result<(), Error> {
        if let Some(shards) = self.shards.as_ref().filter(|_| self.is_sharded) {
            shards.gather_buffers(&self.buffers)?;
            self.is_sharded = false;
        }
        Ok(())
    }

    pub(super) fn write(&mut self, buffer: Buffer, tensor: Tensor, values: &[f32]) -> Result<(), Error> {
        self.topology.check_tensor(tensor, values)?;
        self.check_gathered()?;
        self.replay_all_rows()?;
        self.reserve(buffer)?;
        self.quantized_source.take_if(|source| *source == buffer);
        let memory = &self.buffers[buffer as usize];
        self.layout.get_regions(tensor).try_for_each(|region| memory.write(region.offset, &region.pad(values)))
    }

    pub(super) fn read(&mut self, buffer: Buffer, tensor: Tensor, values: &mut [f32]) -> Result<(), Error> {
        self.topology.check_tensor(tensor, values)?;
        self.check_gathered()?;
        self.replay_all_rows()?;
        let memory = &self.buffers[buffer as usize];
        if memory.len() == 0 {
            values.fill(0.0);
            return Ok(());
        }
        self.layout
            .get_regions(tensor)
            .try_for_each(|region| region.unpad(values, |padded| memory.read(region.offset, padded)))
    }

    pub(super) fn variance_sum(&self) -> Result<f64, Error> {
        let mut sum = [0.0];
        self.totals.read(VARIANCE_SUM_INDEX, &mut sum)?;
        Ok(sum[0])
    }

    pub(super) fn set_variance_sum(&self, sum: f64) -> Result<(), Error> {
        self.totals.write(VARIANCE_SUM_INDEX, &[sum])
    }

    /// Discards the loss and the gradient of passes that no update has followed.
    pub(super) fn clear_gradient(&self) -> Result<(), Error> {
        self.totals.clear_bytes(offset_of!(Totals, variance_sum))?;
        self.gradient.clear()
    }
}
