//! The flags that choose training positions, made from [`Filters::OPTIONS`] for every command that filters data.

use clap::{Arg, ArgAction, ArgMatches, Command, value_parser};
use nnue_data::{FilterOption, FilterOptionKind, Filters};
use toml::{Table, Value};

use crate::failure;

const NO_FILTERS: &str = "no-filters";
/// Flags of nnue-pytorch 024b206, and the flags that they stand for.
const ALIASES: [(&str, &str); 3] = [
    ("smart-fen-skipping", "filtered"),
    ("no-smart-fen-skipping", "no-filtered"),
    ("no-wld-fen-skipping", "no-wld-filtered"),
];

/// The filter flags that were given. Each replaces the recipe's value; the help shows the defaults of training.
#[derive(Debug, Default)]
pub(crate) struct FilterFlags {
    no_filters: bool,
    values: Table,
}

impl FilterFlags {
    /// Returns the filters of `recipe`, overridden by the flags. A value out of range is a usage error.
    pub(crate) fn apply_overrides(&self, recipe: &Filters) -> anyhow::Result<Filters> {
        let mut filters = if self.no_filters { Filters::NONE } else { recipe.clone() };
        for (key, value) in &self.values {
            filters.set(key, &value.to_string()).map_err(failure::usage)?;
        }
        filters.validate().map_err(failure::usage)?;
        Ok(filters)
    }

    /// The flags that were given, as a recipe's keys.
    pub(crate) fn to_table(&self) -> Table {
        let no_filters = self.no_filters.then(|| (NO_FILTERS.to_owned(), true.into()));
        self.values.clone().into_iter().chain(no_filters).collect()
    }
}

fn create_flag(name: &str, help: String) -> Arg {
    let aliases = ALIASES.iter().filter(|&&(_, flag)| flag == name).map(|&(alias, _)| alias);
    Arg::new(name.to_owned()).long(name.to_owned()).aliases(aliases).help(help)
}

fn create_flags(option: &FilterOption) -> Vec<Arg> {
    let (key, default) = (option.key(), Filters::default().format_value(option.name));
    let create_value_flag = || {
        let suffix = default.as_ref().map_or(String::new(), |default| format!(" [default: {default}]"));
        let flag = create_flag(&key, format!("{}{suffix}", option.help)).hide_short_help(!option.is_common);
        flag.value_name(option.detail).allow_negative_numbers(true)
    };
    match option.kind {
        FilterOptionKind::Integer { min, max } => {
            vec![create_value_flag().value_parser(value_parser!(i64).range(min..=max))]
        }
        FilterOptionKind::Number => vec![create_value_flag().value_parser(value_parser!(f64))],
        FilterOptionKind::Switch => {
            let create_switch = |name: &str, help: &str, value: &str| {
                let suffix = if default.as_deref() == Some(value) { " (the default)" } else { "" };
                create_flag(name, format!("{help}{suffix}")).action(ArgAction::SetTrue)
            };
            let negation = format!("no-{key}");
            vec![
                create_switch(&key, option.help, "true").hide_short_help(!option.is_common).overrides_with(&negation),
                create_switch(&negation, option.detail, "false").hide_short_help(true),
            ]
        }
    }
}

fn get_given_value(matches: &ArgMatches, option: &FilterOption) -> Option<Value> {
    let key = option.key();
    match option.kind {
        FilterOptionKind::Integer { .. } => matches.get_one(&key).copied().map(Value::Integer),
        FilterOptionKind::Number => matches.get_one(&key).copied().map(Value::Float),
        FilterOptionKind::Switch => {
            let is_on = matches.get_flag(&key);
            (is_on || matches.get_flag(&format!("no-{key}"))).then_some(is_on.into())
        }
    }
}

impl clap::Args for FilterFlags {
    fn augment_args(command: Command) -> Command {
        let help = "Drop only positions without a score, and what further filter flags ask for";
        command
            .next_help_heading("Filters")
            .arg(create_flag(NO_FILTERS, help.to_owned()).action(ArgAction::SetTrue))
            .args(Filters::OPTIONS.iter().flat_map(create_flags))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl clap::FromArgMatches for FilterFlags {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let values =
            Filters::OPTIONS.iter().filter_map(|option| Some((option.key(), get_given_value(matches, option)?)));
        Ok(Self { no_filters: matches.get_flag(NO_FILTERS), values: values.collect() })
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        *self = Self::from_arg_matches(matches)?;
        Ok(())
    }
}
