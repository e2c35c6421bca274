//! An SVG document that grows downward.

pub(crate) const WIDTH: f64 = 1200.0;
pub(crate) const MARGIN: f64 = 20.0;
const FONT: &str = "Helvetica, Arial, 'Liberation Sans', sans-serif";
/// Longer lines of text would run under the color bar or off the figure.
const MAX_SUBJECT_CHARS: usize = 110;

/// A named SVG document.
pub struct Figure {
    name: String,
    svg: String,
}

impl Figure {
    /// A name for its file, without the extension: its section's name, then what it shows.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The SVG document.
    pub fn svg(&self) -> &str {
        &self.svg
    }

    pub(crate) fn with_section_prefix(self, section: &str) -> Self {
        Self { name: format!("{section}-{}", self.name), ..self }
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Area {
    pub(crate) x: f64,
    pub(crate) y: f64,
    pub(crate) width: f64,
    pub(crate) height: f64,
}

/// The horizontal alignment of a text, as in SVG's `text-anchor`.
#[derive(Clone, Copy)]
pub(crate) enum Anchor {
    Start,
    Middle,
    End,
}

pub(crate) struct Svg {
    body: String,
    /// The y coordinate of the next element.
    pub(crate) bottom: f64,
}

impl Svg {
    /// Starts a figure with its `title`, the name of its `subject`, and explanatory `notes`.
    pub(crate) fn new(title: &str, subject: &str, notes: &[&str]) -> Self {
        let mut svg = Self { body: String::new(), bottom: 32.0 };
        svg.push(format!(
            r##"<text x="{MARGIN}" y="32" font-size="18" font-weight="bold" fill="#111">{}</text>"##,
            escape(title)
        ));
        let subject = truncate_start(subject, MAX_SUBJECT_CHARS);
        for line in [&*subject].iter().chain(notes).filter(|line| !line.is_empty()) {
            svg.bottom += 18.0;
            svg.draw_text(MARGIN, svg.bottom, Anchor::Start, line);
        }
        svg.bottom += 20.0;
        svg
    }

    /// Adds markup, in which any text must already be [escaped](escape).
    pub(crate) fn push(&mut self, markup: String) {
        self.body += &markup;
        self.body.push('\n');
    }

    pub(crate) fn draw_text(&mut self, x: f64, y: f64, anchor: Anchor, text: &str) {
        let anchor = match anchor {
            Anchor::Start => "start",
            Anchor::Middle => "middle",
            Anchor::End => "end",
        };
        self.push(format!(r#"<text x="{x:.1}" y="{y:.1}" text-anchor="{anchor}">{}</text>"#, escape(text)));
    }

    pub(crate) fn draw_heading(&mut self, x: f64, y: f64, text: &str) {
        self.push(format!(
            r##"<text x="{x:.1}" y="{y:.1}" font-size="13" font-weight="bold" fill="#111">{}</text>"##,
            escape(text)
        ));
    }

    pub(crate) fn draw_frame(&mut self, Area { x, y, width, height }: Area) {
        self.push(format!(
            r##"<rect x="{:.1}" y="{:.1}" width="{:.1}" height="{:.1}" fill="none" stroke="#c4c4c4"/>"##,
            x - 0.5,
            y - 0.5,
            width + 1.0,
            height + 1.0
        ));
    }

    pub(crate) fn finish(self, name: &str) -> Figure {
        let (height, body) = ((self.bottom + MARGIN / 2.0).ceil(), self.body);
        let svg = format!(
            r##"<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" viewBox="0 0 {WIDTH} {height}" font-family="{FONT}" font-size="12" fill="#444">
<rect width="100%" height="100%" fill="#fff"/>
{body}</svg>
"##
        );
        Figure { name: name.to_owned(), svg }
    }
}

/// Keeps the end of a long text, which distinguishes paths.
pub(crate) fn truncate_start(text: &str, max_chars: usize) -> String {
    match text.char_indices().nth_back(max_chars) {
        Some((start, _)) => format!("…{}", &text[start..]),
        None => text.to_owned(),
    }
}

/// Text for HTML or XML. The latter has no way to write most control characters.
pub(crate) fn escape(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for character in text.chars() {
        match character {
            '&' => escaped += "&amp;",
            '<' => escaped += "&lt;",
            '>' => escaped += "&gt;",
            '"' => escaped += "&quot;",
            '\n' | '\r' | '\t' => escaped.push(character),
            '\0'..' ' | '\u{FFFE}' | '\u{FFFF}' => escaped.push(char::REPLACEMENT_CHARACTER),
            _ => escaped.push(character),
        }
    }
    escaped
}

/// A number in few characters, to this many significant digits.
pub(crate) fn format_number(value: f64, digits: usize) -> String {
    let rounded: f64 = format!("{value:.*e}", digits - 1).parse().unwrap_or(value);
    let in_units = |unit: f64, suffix| format!("{}{suffix}", (rounded / unit) as f32);
    match rounded.abs() {
        0.0 => "0".to_owned(),
        ..1e-4 | 1e15.. => format!("{rounded:e}"),
        ..1e5 => rounded.to_string(),
        ..1e6 => in_units(1e3, "k"),
        ..1e9 => in_units(1e6, "M"),
        _ => in_units(1e9, "G"),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn numbers_are_formatted_compactly() {
        let values = [-0.0, 0.1 + 0.2, -1234.5, 2.5e-7, 1.5e6, 8e10];
        assert_eq!(values.map(|value| super::format_number(value, 3)), ["0", "0.3", "-1230", "2.5e-7", "1.5M", "80G"]);
    }
}
