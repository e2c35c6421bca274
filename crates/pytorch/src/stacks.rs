//! The stack keys, stack table and stack factors of a file.

use nnue_format::spec::{LayerStackSelector, PieceCountBuckets, StackKey};
use nnue_model::StackFactors;

use crate::ImportErrorKind;
use crate::archive::Archive;
use crate::names::{ParameterKind, STACK_TABLE, format_group_key, format_group_map_key};
use crate::tensors::{TensorView, Tensors};

const DEFAULT_KEYS: &str = "piececount:queen:pawnhalf:manyoffi";
const DEFAULT_FACTORS: &str = "piececount+queen:pawnhalf:manyoffi";

/// What a `.ckpt` with a stack table does not record, in the syntax of nnue-pytorch's flags.
/// `None` means its default. A `.pt` records both, and older files have neither.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct StackOptions {
    /// The stack keys, such as `piececount:queen`.
    pub keys: Option<String>,
    /// The stack factors, such as `piececount+queen:pawnhalf`.
    pub factors: Option<String>,
}

pub(crate) struct Stacks {
    pub(crate) selector: LayerStackSelector,
    pub(crate) factors: StackFactors,
}

impl Stacks {
    /// `None` for a file without a stack table.
    pub(crate) fn infer(
        archive: &mut Archive<'_>,
        tensors: &Tensors<'_>,
        options: &StackOptions,
    ) -> Result<Option<Self>, ImportErrorKind> {
        let Ok(table) = tensors.get(STACK_TABLE) else {
            return Ok(None);
        };
        let key_names = tensors.stack_keys.or(options.keys.as_deref()).unwrap_or(DEFAULT_KEYS);
        let selector = StackKey::parse_list(key_names, PieceCountBuckets::proportional(8))
            .and_then(|keys| LayerStackSelector::new(keys).map_err(|error| error.to_string()))
            .map_err(ImportErrorKind::Stacks)?;
        let selector = selector
            .with_table(&read_indices(archive, table)?)
            .map_err(|error| ImportErrorKind::Stacks(format!("with the keys {key_names}, {error}")))?;

        let has_factor = |&factor: &usize| tensors.get(&format_group_key(0, ParameterKind::Weight, factor)).is_ok();
        let factor_count = (0..).take_while(has_factor).count();
        let factors = if factor_count == 0 {
            Vec::new()
        } else if tensors.get(&format_group_map_key(0)).is_ok() {
            let infer_factor = |factor| infer_factor(archive, tensors.get(&format_group_map_key(factor))?, &selector);
            (0..factor_count).map(infer_factor).collect::<Result<_, _>>()?
        } else {
            parse_factors(options.factors.as_deref().unwrap_or(DEFAULT_FACTORS), factor_count, &selector)?
        };
        Ok(Some(Self { selector, factors: StackFactors(factors) }))
    }

    /// The number of groups of each factor.
    pub(crate) fn count_groups(&self) -> Vec<usize> {
        self.factors.list_group_ranges(&self.selector).iter().map(ExactSizeIterator::len).collect()
    }
}

fn parse_factors(
    text: &str,
    expected_count: usize,
    selector: &LayerStackSelector,
) -> Result<Vec<Vec<usize>>, ImportErrorKind> {
    let StackFactors(factors) =
        StackFactors::parse(text, selector).map_err(|error| ImportErrorKind::Stacks(error.to_string()))?;
    if factors.len() != expected_count {
        return Err(ImportErrorKind::Stacks(format!(
            "it has {expected_count} stack factors, but {text:?} has {}",
            factors.len()
        )));
    }
    Ok(factors)
}

/// The shortest list of keys that gives the groups in `map`.
fn infer_factor(
    archive: &mut Archive<'_>,
    map: &TensorView<'_>,
    selector: &LayerStackSelector,
) -> Result<Vec<usize>, ImportErrorKind> {
    let groups: Vec<usize> = read_indices(archive, map)?.into_iter().map(usize::from).collect();
    let key_count = selector.keys().len();
    let mut candidates = vec![Vec::new()];
    for _ in 0..key_count {
        let extend = |keys: Vec<usize>| {
            let unused: Vec<_> = (0..key_count).filter(|key| !keys.contains(key)).collect();
            unused.into_iter().map(move |key| [&keys[..], &[key]].concat())
        };
        candidates = candidates.into_iter().flat_map(extend).collect();
        if let Some(keys) = candidates.iter().find(|keys| selector.compute_groups(keys) == groups) {
            return Ok(keys.clone());
        }
    }
    Err(map.new_shape_error("the groups of a combination of stack keys"))
}

/// The values of a vector of stack or group indices.
fn read_indices(archive: &mut Archive<'_>, view: &TensorView<'_>) -> Result<Vec<u16>, ImportErrorKind> {
    const MAX_LEN: usize = LayerStackSelector::MAX_STACKS;
    let new_error = || view.new_shape_error(format_args!("a contiguous vector of at most {MAX_LEN} 64-bit indices"));
    let ("LongStorage", &[len @ ..=MAX_LEN], [1]) = (view.kind, &view.shape[..], &view.strides[..]) else {
        return Err(new_error());
    };
    let value_bytes = size_of::<i64>() as u64;
    let bytes = archive.read_storage(
        view.storage,
        (view.offset as u64).saturating_mul(value_bytes),
        len as u64 * value_bytes,
    )?;
    let indices = bytes.as_chunks().0.iter().map(|&value| u16::try_from(i64::from_le_bytes(value)).ok());
    indices.collect::<Option<Vec<_>>>().filter(|indices| indices.len() == len).ok_or_else(new_error)
}
