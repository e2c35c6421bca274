//! The template language.
//!
//! `$name$` is replaced by a value. A line `//% if name`, `//% if !name` or `//% for name` starts a section that
//! ends at `//% end`; an `if` may have an `//% else`. An unset name is false, as are an empty text or list. Within
//! `for`, an item's names hide the outer ones. The templates are part of this crate, so a malformed one panics.

use std::collections::BTreeMap;
use std::fmt::Display;

const DIRECTIVE: &str = "//% ";

enum Value {
    Flag(bool),
    Text(String),
    List(Vec<Context>),
}

/// The values of a template's names.
#[derive(Default)]
pub(crate) struct Context(BTreeMap<&'static str, Value>);

impl Context {
    pub(crate) fn set(&mut self, name: &'static str, text: impl Display) {
        self.0.insert(name, Value::Text(text.to_string()));
    }

    pub(crate) fn set_flag(&mut self, name: &'static str, is_set: bool) {
        self.0.insert(name, Value::Flag(is_set));
    }

    pub(crate) fn set_list(&mut self, name: &'static str, items: Vec<Self>) {
        self.0.insert(name, Value::List(items));
    }

    pub(crate) fn render(&self, template: &str) -> String {
        let mut output = String::new();
        render_lines(&template.lines().collect::<Vec<_>>(), &[self], &mut output);
        output
    }
}

fn find_value<'a>(scopes: &[&'a Context], name: &str) -> Option<&'a Value> {
    scopes.iter().rev().find_map(|scope| scope.0.get(name))
}

fn render_lines<'a>(mut lines: &'a [&'a str], scopes: &[&Context], output: &mut String) {
    while let [line, rest @ ..] = lines {
        lines = rest;
        let Some(directive) = line.strip_prefix(DIRECTIVE) else {
            substitute_values(line, scopes, output);
            continue;
        };
        let (body, alternative);
        (body, alternative, lines) = split_section(rest);
        match directive.split_once(' ') {
            Some(("if", condition)) => {
                let is_set = match find_value(scopes, condition.trim_start_matches('!')) {
                    None => false,
                    Some(Value::Flag(flag)) => *flag,
                    Some(Value::Text(text)) => !text.is_empty(),
                    Some(Value::List(items)) => !items.is_empty(),
                };
                render_lines(if is_set != condition.starts_with('!') { body } else { alternative }, scopes, output);
            }
            Some(("for", name)) if let Some(Value::List(items)) = find_value(scopes, name) => {
                items.iter().for_each(|item| render_lines(body, &[scopes, &[item]].concat(), output));
            }
            _ => panic!("invalid template directive {directive:?}"),
        }
    }
}

/// The lines before a section's `else`, those between `else` and `end`, and those after `end`.
fn split_section<'a>(lines: &'a [&'a str]) -> (&'a [&'a str], &'a [&'a str], &'a [&'a str]) {
    let (mut depth, mut else_index) = (0, None);
    for (index, line) in lines.iter().enumerate() {
        match (line.strip_prefix(DIRECTIVE), depth) {
            (Some("end"), 0) => {
                let alternative = else_index.map_or(&[][..], |start| &lines[start + 1..index]);
                return (&lines[..else_index.unwrap_or(index)], alternative, &lines[index + 1..]);
            }
            (Some("else"), 0) => else_index = Some(index),
            (None | Some("else"), _) => {}
            (Some("end"), _) => depth -= 1,
            (Some(_), _) => depth += 1,
        }
    }
    panic!("a template section has no end")
}

/// A value of several lines is indented as the line that it starts on.
fn substitute_values(line: &str, scopes: &[&Context], output: &mut String) {
    let line_break = format!("\n{}", &line[..line.len() - line.trim_start().len()]);
    for (index, part) in line.split('$').enumerate() {
        match find_value(scopes, part) {
            _ if index % 2 == 0 => output.push_str(part),
            Some(Value::Text(text)) => output.push_str(&text.replace('\n', &line_break)),
            _ => panic!("the template name {part:?} has no text"),
        }
    }
    output.push('\n');
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sections_nest_and_items_hide_outer_names() {
        let (mut context, mut item) = (Context::default(), Context::default());
        context.set("name", "outer");
        item.set("name", "a\nb");
        item.set_flag("is_item", true);
        context.set_list("items", vec![item, Context::default()]);
        let template = "//% for items\n//% if !is_item\n$name$!\n//% else\n  <$name$>\n//% end\n//% end\nname";
        assert_eq!(context.render(template), "  <a\n  b>\nouter!\nname\n");
    }
}
