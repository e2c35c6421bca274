//! A copy of [`FeatureTables`] on the device.

use std::sync::Arc;

use super::arguments::{self, BlockKind, FeatureBlock, NONE, PieceCounter, Unpack};
use super::driver::{DeviceAllocator, Memory};
use super::mirror::Pointer;
use crate::{BlockRows, Classifier, Error, FeatureTables, KingTable};

pub(super) struct DeviceTables {
    pub(super) source: Arc<FeatureTables>,
    /// Only the fields that describe the tables are set.
    pub(super) argument: Unpack,
    /// Keeps alive what `argument` points to.
    _allocations: Vec<Box<dyn Send>>,
}

struct TableUploader<'a, 'gpu> {
    allocator: &'a mut DeviceAllocator<'gpu>,
    allocations: Vec<Box<dyn Send>>,
}

impl DeviceTables {
    /// `tables` must be valid.
    pub(super) fn new(allocator: &mut DeviceAllocator<'_>, tables: &Arc<FeatureTables>) -> Result<Self, Error> {
        let mut uploader = TableUploader { allocator, allocations: Vec::new() };
        let blocks = tables.blocks.iter().map(|block| uploader.upload_block(block)).collect::<Result<Vec<_>, _>>()?;
        let argument = Unpack {
            blocks: uploader.upload_array(&blocks)?,
            block_count: blocks.len() as u32,
            stacks: uploader.upload_classifier(&tables.stacks)?,
            psqt_buckets: uploader.upload_classifier(&tables.psqt_buckets)?,
            king_code: tables.king_code.into(),
            ..Unpack::default()
        };
        Ok(Self { source: tables.clone(), argument, _allocations: uploader.allocations })
    }
}

impl TableUploader<'_, '_> {
    fn upload_array<T: Copy + Send + 'static>(&mut self, values: &[T]) -> Result<Pointer<T>, Error> {
        let memory: Memory<T> = self.allocator.copy_of(values)?;
        let start = memory.start();
        self.allocations.push(Box::new(memory));
        Ok(start)
    }

    fn upload_optional_rows(&mut self, rows: &[Option<u32>]) -> Result<Pointer<u32>, Error> {
        // The last entry keeps an empty table from being a null pointer.
        self.upload_array(&rows.iter().map(|row| row.unwrap_or(NONE)).chain([NONE]).collect::<Vec<_>>())
    }

    fn upload_orientations(&mut self, orientations: &KingTable<u8>) -> Result<Pointer<u32>, Error> {
        self.upload_array(orientations.map(|masks| masks.map(u32::from)).as_flattened())
    }

    fn upload_classifier(&mut self, classifier: &Classifier) -> Result<arguments::Classifier, Error> {
        let counters = classifier.counters.iter().map(|counter| PieceCounter {
            squares: counter.squares,
            codes: counter.codes.into(),
            max_count: counter.max_count.into(),
        });
        Ok(arguments::Classifier {
            counters: self.upload_array(&counters.collect::<Vec<_>>())?,
            values: self.upload_array(&classifier.values)?,
            counter_count: classifier.counters.len() as u32,
        })
    }

    fn upload_block(&mut self, block: &BlockRows) -> Result<FeatureBlock, Error> {
        Ok(match block {
            BlockRows::Pieces(tables) => FeatureBlock {
                kind: BlockKind::Pieces,
                orientations: self.upload_orientations(&tables.orientations)?,
                first_rows: self.upload_array(tables.first_rows.as_flattened())?,
                rows: self.upload_optional_rows(&tables.code_offsets)?,
                state_offsets: self.upload_classifier(&tables.state_offsets)?,
                ..FeatureBlock::default()
            },
            BlockRows::Pairs(tables) => FeatureBlock {
                kind: BlockKind::Pairs,
                orientations: self.upload_orientations(&tables.orientations)?,
                rows: self.upload_array(&tables.rows)?,
                partners: self.upload_array(&tables.partners)?,
                paths: self.upload_array(&tables.paths)?,
                ..FeatureBlock::default()
            },
            BlockRows::Clock(rows) => FeatureBlock {
                kind: BlockKind::Clock,
                rows: self.upload_optional_rows(rows)?,
                max_clock: rows.len().saturating_sub(1).min(u16::MAX.into()) as u32,
                ..FeatureBlock::default()
            },
        })
    }
}
