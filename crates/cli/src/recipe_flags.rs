//! The flags of a recipe's settings, made from their declarations, and flags that have no effect.

use std::marker::PhantomData;
use std::path::PathBuf;

use clap::builder::ArgAction;
use clap::{Arg, ArgMatches, Command};
use nnue_train::{ConfigOverrides, Setting, SettingGroup, SettingKind, path_to_toml};
use toml::{Table, Value};

use crate::progress::print_diagnostic;

/// The settings that `-h` shows; `--help` shows all.
const SHORT_HELP_KEYS: [&str; 18] = [
    "data",
    "max-epochs",
    "epoch-size",
    "batch-size",
    "seed",
    "resume-from-model",
    "arch",
    "features",
    "inputs",
    "l1",
    "qat",
    "lr",
    "gamma",
    "validation-datasets",
    "validation-split",
    "lambda",
    "max-time",
    "threads",
];

/// Adds a flag for each setting. They have no clap defaults, which would override a recipe.
fn add_flags(command: Command, groups: Vec<SettingGroup>) -> Command {
    groups.into_iter().fold(command, |command, group| {
        let flags = group.settings.iter().flat_map(create_flags);
        command.args(flags.map(|flag| flag.help_heading(group.title)))
    })
}

fn create_flags(setting: &Setting) -> Vec<Arg> {
    let key = &setting.key;
    let help = match &setting.default {
        Some(Value::String(text)) => format!("{} [default: {text}]", setting.help),
        Some(value) => format!("{} [default: {value}]", setting.help),
        None => setting.help.to_owned(),
    };
    let flag = Arg::new(key).action(ArgAction::Set).help(help);
    let flag = match setting.kind {
        SettingKind::File | SettingKind::Files => flag.value_parser(clap::value_parser!(PathBuf)),
        _ => flag,
    };
    if key == "data" {
        return vec![flag.value_name("DATA").num_args(1..).action(ArgAction::Append)];
    }
    let aliases = ConfigOverrides::ALIASES.iter().filter(|(_, name)| name == key).map(|&(alias, _)| alias);
    let flag = flag.long(key).aliases(aliases.clone()).hide_short_help(!SHORT_HELP_KEYS.contains(&key.as_str()));
    let value = |name| flag.clone().value_name(name).allow_hyphen_values(name != "FILE");
    match setting.kind {
        SettingKind::Count => vec![value("N")],
        SettingKind::Number => vec![value("X")],
        SettingKind::Name => vec![value("NAME")],
        SettingKind::List => vec![value("LIST")],
        SettingKind::Time => vec![value("DD:HH:MM:SS")],
        SettingKind::File => vec![value("FILE")],
        SettingKind::Files => vec![value("FILE").num_args(1..).action(ArgAction::Append)],
        SettingKind::Switch => {
            let negation = format!("no-{key}");
            let off = Arg::new(&negation).action(ArgAction::Set).long(&negation).hide(true);
            let off = off.aliases(aliases.map(|alias| format!("no-{alias}")));
            // Only this switch takes a value, as it does in nnue-pytorch.
            let on = match key.as_str() {
                "save-last-network" => flag.value_name("BOOL").num_args(0..=1),
                _ => flag.num_args(0),
            };
            let help = format!("{}; --{negation} turns it off", setting.help);
            let on = on.help(match setting.default.as_ref().and_then(Value::as_bool) {
                Some(true) => format!("{help} [default: on]"),
                Some(false) => format!("{help} [default: off]"),
                None => help,
            });
            vec![
                on.default_missing_value("true").overrides_with(negation),
                off.num_args(0).default_missing_value("true"),
            ]
        }
    }
}

/// The flags that were given, as a recipe's keys.
fn collect_explicit_values(matches: &ArgMatches, groups: Vec<SettingGroup>) -> Table {
    let mut table = Table::new();
    for setting in groups.iter().flat_map(|group| &group.settings) {
        for flag in create_flags(setting) {
            let key = flag.get_id().as_str();
            // Only paths can be other than UTF-8.
            let values = matches.get_raw(key).into_iter().flatten();
            let mut values: Vec<Value> = values.map(|text| path_to_toml(text.as_ref())).collect();
            let value = match values.len() {
                2.. => Some(Value::Array(values)),
                _ => values.pop(),
            };
            table.extend(value.map(|value| (key.to_owned(), value)));
        }
    }
    table
}

/// A flag of nnue-pytorch that is accepted, so that its command lines run, but means nothing here.
pub(crate) struct IgnoredFlag {
    name: &'static str,
    value_count: usize,
    reason: &'static str,
}

impl IgnoredFlag {
    pub(crate) const fn switch(name: &'static str, reason: &'static str) -> Self {
        Self { name, value_count: 0, reason }
    }

    pub(crate) const fn with_value(name: &'static str, reason: &'static str) -> Self {
        Self { name, value_count: 1, reason }
    }

    fn to_arg(&self) -> Arg {
        let flag = Arg::new(self.name).action(ArgAction::Set).long(self.name).hide(true);
        match self.value_count {
            0 => flag.num_args(0).default_missing_value(""),
            count => flag.num_args(count).allow_negative_numbers(true),
        }
    }

    /// The line to print if the flag was given.
    fn format_warning(&self, matches: &ArgMatches) -> Option<String> {
        matches.contains_id(self.name).then(|| format_no_effect(self.name, self.reason))
    }
}

fn format_no_effect(flag: &str, reason: &str) -> String {
    format!("note: --{flag} has no effect: {reason}")
}

/// Which settings and ignored flags a command takes.
pub(crate) trait FlagSet {
    const IGNORED_FLAGS: &[IgnoredFlag];

    /// The settings that it uses.
    fn groups() -> Vec<SettingGroup>;

    /// Settings that it accepts and ignores, and why.
    fn ignored_groups() -> (Vec<SettingGroup>, &'static str) {
        (Vec::new(), "")
    }
}

/// The flags of a [`FlagSet`], to flatten into a command's arguments.
pub(crate) struct RecipeFlags<S> {
    table: Table,
    warnings: Vec<String>,
    set: PhantomData<S>,
}

impl<S> RecipeFlags<S> {
    /// Returns the settings that were given, and prints a warning for each ignored flag.
    pub(crate) fn to_overrides(&self) -> anyhow::Result<ConfigOverrides> {
        self.warnings.iter().for_each(print_diagnostic);
        ConfigOverrides::new(self.table.clone(), "".as_ref()).map_err(crate::failure::usage)
    }
}

impl<S: FlagSet> clap::Args for RecipeFlags<S> {
    fn augment_args(command: Command) -> Command {
        let ignored = S::ignored_groups().0.into_iter().flat_map(|group| group.settings);
        let ignored = ignored.flat_map(|setting| create_flags(&setting));
        add_flags(command.args_override_self(true), S::groups())
            .args(ignored.map(|flag| flag.hide(true)))
            .args(S::IGNORED_FLAGS.iter().map(IgnoredFlag::to_arg))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl<S: FlagSet> clap::FromArgMatches for RecipeFlags<S> {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let (ignored, reason) = S::ignored_groups();
        let ignored = collect_explicit_values(matches, ignored).into_iter();
        let ignored_flags = S::IGNORED_FLAGS.iter().filter_map(|flag| flag.format_warning(matches));
        Ok(Self {
            table: collect_explicit_values(matches, S::groups()),
            warnings: ignored.map(|(key, _)| format_no_effect(&key, reason)).chain(ignored_flags).collect(),
            set: PhantomData,
        })
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        *self = Self::from_arg_matches(matches)?;
        Ok(())
    }
}
