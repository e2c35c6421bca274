//! The HTML page.

use crate::Section;
use crate::draw::escape;

const HEAD: &str = r#"<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<title>NNUE weights and training</title>
<style>
body { font: 14px/1.5 Helvetica, Arial, 'Liberation Sans', sans-serif; color: #222; background: #f4f4f2; max-width: 1216px; margin: 0 auto; padding: 16px; }
h1 { font-size: 26px; margin: 8px 0; }
h2 { font-size: 21px; margin: 44px 0 8px; overflow-wrap: anywhere; }
a { color: #1f6fb4; text-decoration: none; }
nav p { margin: 4px 0; overflow-wrap: anywhere; }
nav a { margin-right: 10px; white-space: nowrap; }
nav b a { white-space: normal; color: #111; }
dl:empty { display: none; }
dl { display: grid; grid-template-columns: max-content 1fr; gap: 2px 16px; }
dt { color: #666; }
dd { margin: 0; white-space: pre-wrap; overflow-wrap: anywhere; max-height: 12em; overflow: auto; }
table { border-collapse: collapse; background: #fff; font-variant-numeric: tabular-nums; }
th, td { padding: 3px 16px; text-align: right; border-bottom: 1px solid #e6e6e6; }
tr > :first-child { text-align: left; }
figure { margin: 16px 0; overflow-x: auto; box-shadow: 0 0 0 1px #ddd; }
figure[id$="-all"] { max-height: 900px; overflow-y: auto; }
svg { display: block; }
</style>
</head>
<body>
<h1>NNUE weights and training</h1>
"#;

/// One page with all sections. It has no script and loads nothing.
pub fn page(sections: &[Section]) -> String {
    let links: String = sections.iter().map(format_links).collect();
    let bodies: String = sections.iter().map(format_body).collect();
    format!("{HEAD}<nav>\n{links}</nav>\n{bodies}</body>\n</html>\n")
}

/// Whether a text is a [`page`], and so may be replaced by another.
pub fn is_page(text: &str) -> bool {
    text.contains("<h1>NNUE weights and training</h1>")
}

/// Whether a [`page`] has a figure of this name, with exactly this SVG document.
pub fn has_figure(page: &str, name: &str, svg: &str) -> bool {
    page.contains(&format_figure(name, svg))
}

fn format_links(section: &Section) -> String {
    let link = |target: &str, text: &str| format!(r##"<a href="#{}">{}</a> "##, escape(target), escape(text));
    let mut line = format!("<p><b>{}</b>", link(&section.name, &section.title));
    for figure in section.figures.iter().filter(|_| section.figures.len() > 1) {
        line += &link(figure.name(), &figure.name()[section.name.len() + 1..]);
    }
    line + "</p>\n"
}

fn format_body(section: &Section) -> String {
    let mut html = format!("<h2 id=\"{}\">{}</h2>\n<dl>", escape(&section.name), escape(&section.title));
    for (name, value) in &section.properties {
        html += &format!("<dt>{name}</dt><dd>{}</dd>", escape(value));
    }
    html += "</dl>\n<table>\n";
    for (index, row) in section.table.iter().enumerate() {
        let tag = if index == 0 { "th" } else { "td" };
        let cells: String = row.iter().map(|cell| format!("<{tag}>{}</{tag}>", escape(cell))).collect();
        html += &format!("<tr>{cells}</tr>\n");
    }
    html += "</table>\n";
    html.extend(section.figures.iter().map(|figure| format_figure(figure.name(), figure.svg())));
    html
}

fn format_figure(name: &str, svg: &str) -> String {
    format!("<figure id=\"{}\">{svg}</figure>\n", escape(name))
}
