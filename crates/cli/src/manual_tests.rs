//! Checks of the manual: its command lines parse, its recipes load, and its links resolve.

use std::collections::HashMap;
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

use clap::error::ErrorKind;
use nnue_train::Recipe;

use crate::commands::Cli;

/// The README and the files of `docs/` that have `extension`, each with its text.
fn read_documents(extension: &str) -> Vec<(PathBuf, String)> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    let directories = ["docs", "docs/recipes", "docs/recipes/engines"].map(|directory| root.join(directory));
    let entries = directories.iter().flat_map(|directory| fs::read_dir(directory).unwrap());
    let paths = entries.map(|entry| entry.unwrap().path()).chain([root.join("README.md")]);
    let paths = paths.filter(|path| path.extension().is_some_and(|actual| actual == extension));
    paths.map(|path| (path.clone(), fs::read_to_string(path).unwrap().replace("\r\n", "\n"))).collect()
}

/// The contents of the fenced code blocks of `page` in one of `languages`.
fn list_code_blocks<'a>(page: &'a str, languages: &[&str]) -> Vec<&'a str> {
    let blocks = page.split("```").skip(1).step_by(2).filter_map(|block| block.split_once('\n'));
    blocks.filter(|(language, _)| languages.contains(language)).map(|(_, code)| code).collect()
}

/// The parts of `page` outside its fenced code blocks.
fn list_prose(page: &str) -> impl Iterator<Item = &str> {
    page.split("```").step_by(2)
}

/// The arguments of each call of `nnue-cli` in a shell script, from the program's name on. A word that is
/// only a variable is expanded.
fn list_invocations(script: &str) -> Vec<Vec<String>> {
    let (mut invocations, mut variables) = (Vec::new(), HashMap::new());
    for line in script.replace("\\\n", " ").lines().filter(|line| line.contains("nnue-cli ") || line.contains("='")) {
        let words = shlex::split(line).unwrap_or_else(|| panic!("unbalanced quotes in {line}"));
        if let [assignment] = &words[..]
            && let Some((name, value)) = assignment.split_once('=')
        {
            variables.insert(format!("${name}"), value.to_owned());
        }
        let words: Vec<_> = words.into_iter().map(|word| variables.get(&word).cloned().unwrap_or(word)).collect();
        for command in words.split(|word| ["|", "&&", "||", ">", ">>", "<", "2>"].contains(&word.as_str())) {
            // For cargo, `nnue-cli` is a package name.
            let words = command.iter().take_while(|&word| word != "cargo").skip_while(|&word| word != "nnue-cli");
            invocations.push(words.cloned().collect::<Vec<_>>());
        }
    }
    invocations.retain(|words| !words.is_empty());
    invocations
}

/// The anchor that GitHub gives to each heading of `page`.
fn list_anchors(page: &str) -> Vec<String> {
    let headings = list_prose(page).flat_map(str::lines).filter(|line| line.starts_with('#'));
    let to_anchor = |heading: &str| {
        let title = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
        title.replace(|character: char| !character.is_alphanumeric() && !"-_".contains(character), "")
    };
    headings.map(to_anchor).collect()
}

#[test]
fn every_command_line_parses_and_needs_no_checkout() {
    let mut scripts = Vec::new();
    for (path, page) in read_documents("md") {
        scripts.push((path, list_code_blocks(&page, &["sh", "console"]).join("\n")));
    }
    for (path, recipe) in read_documents("toml") {
        let indented_comments = recipe.lines().filter_map(|line| line.strip_prefix("#  "));
        scripts.push((path, indented_comments.collect::<Vec<_>>().join("\n")));
    }
    let (mut invocation_count, mut failures) = (0, Vec::new());
    for (path, script) in scripts {
        for words in list_invocations(&script) {
            invocation_count += 1;
            let location = format!("{}: {}", path.display(), words.join(" "));
            if let Err(error) = crate::arguments::parse::<Cli>(words.iter().map(OsString::from))
                && ![ErrorKind::DisplayHelp, ErrorKind::DisplayVersion].contains(&error.kind())
            {
                failures.push(format!("{location}\n{error}"));
            }
            if words.iter().any(|word| word.starts_with("docs/") || word.starts_with("crates/")) {
                failures.push(format!("{location}\nneeds a checkout"));
            }
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
    assert!(invocation_count > 80, "{invocation_count}");
}

#[test]
fn every_toml_block_is_a_recipe() {
    let mut recipe_count = 0;
    for (path, page) in read_documents("md") {
        let blocks = list_code_blocks(&page, &["toml"]).into_iter();
        for block in blocks.filter(|block| !block.starts_with("[dependencies]")) {
            recipe_count += 1;
            let result = Recipe::default().with_toml(block, Path::new(""));
            result.unwrap_or_else(|error| panic!("{}: {error}\n{block}", path.display()));
        }
    }
    assert!(recipe_count > 5, "{recipe_count}");
}

#[test]
fn every_relative_link_resolves() {
    let (mut link_count, mut failures) = (0, Vec::new());
    for (path, page) in read_documents("md") {
        let links = list_prose(&page).flat_map(|prose| prose.split("](").skip(1));
        for link in links.filter_map(|rest| rest.split(')').next()).filter(|link| !link.contains("://")) {
            link_count += 1;
            let (file, anchor) = link.split_once('#').map_or((link, None), |(file, anchor)| (file, Some(anchor)));
            let target = if file.is_empty() { path.clone() } else { path.with_file_name(file) };
            let has_anchor = |anchor| list_anchors(&fs::read_to_string(&target).unwrap()).iter().any(|a| a == anchor);
            if !(target.exists() && anchor.is_none_or(has_anchor)) {
                failures.push(format!("{}: {link}", path.display()));
            }
        }
    }
    assert!(failures.is_empty(), "{failures:#?}");
    assert!(link_count > 100, "{link_count}");
}
