//! Architectures as short text: a preset's name, then what differs from it.

use std::str::FromStr;

use crate::spec::{LayerStackSelector, PieceCountBuckets, StackKey};
use crate::validate::check_range;
use crate::{Accumulation, Activation, Architecture, ArchitectureError, Block, Head, Layout, Preset, ValueRule};

/// The values of all fields. Those of the stack selector are kept apart, since they are valid only together.
struct FieldValues {
    architecture: Architecture,
    piece_count_buckets: usize,
    /// Joined with `:`.
    key_names: String,
    /// Empty for the identity.
    stack_table: Vec<u16>,
}

impl FieldValues {
    fn from_architecture(architecture: Architecture) -> Self {
        let selector = architecture.get_stack_selector();
        Self {
            piece_count_buckets: architecture.piece_count_buckets().unwrap_or(8),
            key_names: selector.keys().iter().map(StackKey::name).collect::<Vec<_>>().join(":"),
            stack_table: if selector.stack_count() < selector.raw_count() { selector.to_table() } else { Vec::new() },
            architecture,
        }
    }

    fn into_architecture(self) -> Result<Architecture, ArchitectureError> {
        check_range("the number of layer stacks", self.piece_count_buckets, 1..=Architecture::MAX_BUCKETS)?;
        let piece_count = PieceCountBuckets::proportional(self.piece_count_buckets);
        let keys = StackKey::parse_list(&self.key_names, piece_count).map_err(ArchitectureError::Rule)?;
        let mut selector = LayerStackSelector::new(keys)?;
        if !self.stack_table.is_empty() {
            selector = selector.with_table(&self.stack_table)?;
        }
        Ok(self.architecture.with_stack_selector(selector))
    }
}

struct Field {
    key: &'static str,
    get: fn(&FieldValues) -> String,
    set: fn(&mut FieldValues, &str) -> Option<()>,
}

macro_rules! number_field {
    ($key:literal, $($path:ident).+) => {
        Field {
            key: $key,
            get: |FieldValues { architecture, .. }| architecture.$($path).+.to_string(),
            set: |FieldValues { architecture, .. }, text| text.parse().ok().map(|n| architecture.$($path).+ = n),
        }
    };
}

macro_rules! choice_field {
    ($key:literal, $field:ident, $($name:literal => $value:path),+) => {
        Field {
            key: $key,
            get: |FieldValues { architecture, .. }| match architecture.$field { $($value => $name.to_owned()),+ },
            set: |FieldValues { architecture, .. }, text| {
                architecture.$field = match text { $($name => $value,)+ _ => return None };
                Some(())
            },
        }
    };
}

const FIELDS: [Field; 23] = [
    Field {
        key: "features",
        get: |values| values.architecture.feature_names(),
        set: |FieldValues { architecture, .. }, text| {
            let names: Vec<_> = text.split('+').collect();
            architecture.blocks =
                names.iter().map(|name| Block::from_name_among(name, &names)).collect::<Option<_>>()?;
            Some(())
        },
    },
    number_field!("l1", l1),
    number_field!("l2", l2),
    number_field!("l3", l3),
    Field {
        key: "stacks",
        get: |values| values.piece_count_buckets.to_string(),
        set: |values, text| text.parse().ok().map(|count| values.piece_count_buckets = count),
    },
    Field {
        key: "keys",
        get: |values| values.key_names.clone(),
        set: |values, text| {
            values.key_names = text.to_owned();
            Some(())
        },
    },
    // Two hexadecimal digits for each entry.
    Field {
        key: "table",
        get: |values| values.stack_table.iter().map(|raw| format!("{raw:02x}")).collect(),
        set: |values, text| {
            let parse_entry = |start| u8::from_str_radix(text.get(start..start + 2)?, 16).ok().map(u16::from);
            values.stack_table = (0..text.len()).step_by(2).map(parse_entry).collect::<Option<_>>()?;
            Some(())
        },
    },
    number_field!("psqt", psqt_buckets),
    Field {
        key: "activation",
        get: |FieldValues { architecture, .. }| match architecture.activation {
            Activation::Clipped { max } => format!("clipped:{max}"),
            Activation::Pairwise { max, shift } => format!("pairwise:{max}:{shift}"),
        },
        set: |FieldValues { architecture, .. }, text| {
            architecture.activation = match text.split(':').collect::<Vec<_>>()[..] {
                ["clipped", max] => Activation::Clipped { max: max.parse().ok()? },
                ["pairwise", max, shift] => Activation::Pairwise { max: max.parse().ok()?, shift: shift.parse().ok()? },
                _ => return None,
            };
            Some(())
        },
    },
    Field {
        key: "head",
        get: |FieldValues { architecture, .. }| architecture.head.name().to_owned(),
        set: |FieldValues { architecture, .. }, text| {
            architecture.head = Head::ALL.into_iter().find(|head| head.name() == text)?;
            Some(())
        },
    },
    number_field!("ft", scales.transformer),
    number_field!("hidden", scales.hidden),
    number_field!("hidden-max", scales.hidden_max),
    number_field!("square-shift", scales.square_shift),
    number_field!("fc0", scales.fc0_weight),
    number_field!("fc1", scales.fc1_weight),
    Field {
        key: "fc2",
        get: |FieldValues { architecture, .. }| architecture.scales.fc2_weight.unwrap_or(0).to_string(),
        set: |FieldValues { architecture, .. }, text| {
            architecture.scales.fc2_weight = Some(text.parse().ok()?).filter(|&scale| scale != 0);
            Some(())
        },
    },
    number_field!("weight-max", scales.dense_weight_max),
    number_field!("score", scales.score),
    number_field!("output", scales.output),
    choice_field!("layout", layout,
        "original" => Layout::Original, "psqt-last" => Layout::PsqtLast, "per-block" => Layout::PerBlock,
        "stack-table" => Layout::StackTable),
    choice_field!("accumulation", accumulation,
        "plain" => Accumulation::Plain, "doubled" => Accumulation::Doubled),
    choice_field!("divide", value_rule, "sum" => ValueRule::DivideSum, "each" => ValueRule::DivideEach),
];

impl Architecture {
    /// The shortest text that [`str::parse`] turns back into this architecture: a preset's name,
    /// then each field that differs from it.
    ///
    /// ```
    /// use nnue_format::{Architecture, Head};
    ///
    /// let architecture: Architecture = "sfnnv5,head=skip,l1=512".parse()?;
    /// assert_eq!((architecture.l1, architecture.head), (512, Head::Skip));
    /// assert_eq!(architecture.notation(), "sfnnv4,l1=512");
    /// # Ok::<(), nnue_format::ArchitectureError>(())
    /// ```
    pub fn notation(&self) -> String {
        let values = &FieldValues::from_architecture(self.clone());
        let relative_to = |preset: Preset| {
            let base = FieldValues::from_architecture(preset.architecture());
            let changed = FIELDS.iter().filter(|field| (field.get)(values) != (field.get)(&base));
            changed.fold(preset.to_string(), |text, field| format!("{text},{}={}", field.key, (field.get)(values)))
        };
        Preset::ALL.into_iter().map(relative_to).min_by_key(String::len).unwrap_or_default()
    }
}

/// Parses and validates [`Architecture::notation`].
impl FromStr for Architecture {
    type Err = ArchitectureError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let mut assignments = text.split(',').map(str::trim);
        let preset: Preset = assignments.next().unwrap_or_default().parse()?;
        let mut values = FieldValues::from_architecture(preset.architecture());
        for assignment in assignments {
            let applied = assignment
                .to_ascii_lowercase()
                .split_once('=')
                .and_then(|(key, value)| (FIELDS.iter().find(|field| field.key == key)?.set)(&mut values, value));
            if applied.is_none() {
                let example = |field: &Field| format!("{}={}", field.key, (field.get)(&values));
                let expected = FIELDS.each_ref().map(example).join(", ");
                return Err(ArchitectureError::Field { actual: assignment.to_owned(), expected });
            }
        }
        let architecture = values.into_architecture()?;
        architecture.validate()?;
        Ok(architecture)
    }
}
