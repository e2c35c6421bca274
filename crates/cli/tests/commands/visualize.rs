//! `nnue-cli visualize`.

use std::fs;
use std::path::Path;

use nnue_format::{Network, Preset};
use tempfile::tempdir;

use crate::support::training::{create_command, train};
use crate::support::{get_stderr, get_stdout, save_net, synthetic_net};

/// Runs the command, checks that the page holds each figure, and returns the figures' names.
fn render_figures(directory: &Path, files: &str) -> Vec<String> {
    let out = tempfile::tempdir_in(directory).unwrap();
    let printed = get_stdout(create_command(directory, &format!("visualize {files} --out")).arg(out.path()));
    let page = fs::read_to_string(printed.trim_end()).unwrap();
    assert!(!page.contains("src=") && !page.contains("href=\"http"));
    let mut names = Vec::new();
    for path in fs::read_dir(out.path()).unwrap().map(|entry| entry.unwrap().path()) {
        if let Some(name) = path.file_name().unwrap().to_str().unwrap().strip_suffix(".svg") {
            let svg = fs::read_to_string(&path).unwrap();
            assert!(page.contains(&svg), "{name}");
            let mut markup = svg.lines().filter(|line| !line.contains("base64"));
            assert!(!markup.any(|line| line.contains("NaN") || line.contains("inf")), "{name}");
            names.push(name.to_owned());
        }
    }
    fs::write(directory.join("page.html"), page).unwrap();
    names
}

fn contains_name(names: &[String], name: &str) -> bool {
    names.iter().any(|candidate| candidate == name)
}

#[test]
fn works_on_every_architecture() {
    let directory = tempdir().unwrap();
    for preset in Preset::ALL {
        save_net(&synthetic_net(&format!("{preset},l1=16"), 1), directory.path());
        let names = render_figures(directory.path(), "net.nnue");
        for name in ["pieces", "pieces-kings", "pieces-all", "fc0", "fc1", "fc2", "biases"] {
            assert!(contains_name(&names, &format!("net1-{name}")), "{preset}: {names:?}");
        }
        assert!(contains_name(&names, "nets-histograms"));
        assert_eq!(contains_name(&names, "net1-pieces-psqt"), preset.architecture().psqt_buckets > 0);
        assert_eq!(contains_name(&names, "net1-victims"), preset >= Preset::Sfnnv10);
        assert_eq!(contains_name(&names, "net1-pairs"), preset >= Preset::Sfnnv16);
    }
}

#[test]
fn runs_are_compared() {
    let directory = tempdir().unwrap();
    let directory = directory.path();
    get_stdout(&mut train(directory, "--out a"));
    get_stdout(&mut train(directory, "--out b --seed 2 --max-epochs 1"));
    let names = render_figures(directory, "a b");
    for name in ["runs-loss", "net1-fc0", "net2-fc0", "difference-pieces", "difference-histograms"] {
        assert!(contains_name(&names, name), "{names:?}");
    }

    // A checkpoint is drawn as its net, so nothing differs in any of the nine tensors.
    render_figures(directory, "a/last.nnue b/last.nnue a/last.safetensors");
    let page = fs::read_to_string(directory.join("page.html")).unwrap();
    let (_, difference) = page.split_once("<h2 id=\"difference\">").unwrap();
    assert_eq!(difference.matches("<td>0</td><td>100.0%</td>").count(), 9);

    let text = fs::read_to_string(directory.join("a/metrics.jsonl")).unwrap();
    fs::write(directory.join("live.jsonl"), format!("{text}{{\"stage\":0,\"ep")).unwrap();
    assert_eq!(render_figures(directory, "live.jsonl"), ["runs-loss"]);
    fs::write(directory.join("bad.jsonl"), format!("{text}loss 0.1\n")).unwrap();
    let message = get_stderr(&mut create_command(directory, "visualize bad.jsonl --out out"), 1);
    assert!(message.contains("bad.jsonl") && message.contains("line 3"), "{message}");
    assert!(!directory.join("out").exists());

    fs::write(directory.join("b/metrics.jsonl"), "").unwrap();
    assert!(contains_name(&render_figures(directory, "b"), "net1-pieces"));
}

#[test]
fn nets_of_other_shapes_share_only_histograms() {
    let directory = tempdir().unwrap();
    let directory = directory.path();
    let zeros = Network::zeroed("sfnnv1,l1=8".parse().unwrap()).unwrap();
    fs::rename(save_net(&zeros, directory), directory.join("zeros.nnue")).unwrap();
    save_net(&synthetic_net("small,l1=16", 1), directory);
    let names = render_figures(directory, "zeros.nnue net.nnue --neurons 7,0");
    assert!(contains_name(&names, "net2-pieces") && !contains_name(&names, "difference-pieces"));
    let line = "visualize net.nnue zeros.nnue --neurons 8 --out out";
    assert!(get_stderr(&mut create_command(directory, line), 2).contains("zeros.nnue has neurons 0 to 7"));
}

#[test]
#[cfg(unix)]
fn descriptions_and_file_names_are_escaped() {
    let directory = tempdir().unwrap();
    let mut net = synthetic_net("small,l1=8", 1);
    net.set_description(&b"</dd><script>alert(\"a\" & 1)</script>\x01\xFF"[..]);
    fs::rename(save_net(&net, directory.path()), directory.path().join("<marquee>&.nnue")).unwrap();
    render_figures(directory.path(), "<marquee>&.nnue <marquee>&.nnue");
    let page = fs::read_to_string(directory.path().join("page.html")).unwrap();
    assert!(!page.contains("<script") && !page.contains("<marquee") && !page.contains('\x01'));
    assert!(page.contains("&lt;/dd&gt;&lt;script&gt;alert(&quot;a&quot; &amp; 1)&lt;/script&gt;"));
    assert!(page.contains("&lt;marquee&gt;&amp;.nnue"));
}

#[test]
fn only_a_generated_page_is_replaced() {
    let directory = tempdir().unwrap();
    let directory = directory.path();
    get_stdout(&mut train(directory, "--out run"));
    let line = "visualize run/metrics.jsonl --out site";
    for _ in 0..2 {
        get_stdout(&mut create_command(directory, line));
    }
    fs::write(directory.join("site/index.html"), "mine").unwrap();
    assert!(get_stderr(&mut create_command(directory, line), 1).contains("index.html exists"));
    assert_eq!(fs::read(directory.join("site/index.html")).unwrap(), b"mine");
}

#[test]
fn stale_figures_are_removed_and_user_files_are_kept() {
    let directory = tempdir().unwrap();
    let (directory, out) = (directory.path(), directory.path().join("out"));
    save_net(&synthetic_net("sfnnv1,l1=8", 1), directory);
    get_stdout(&mut create_command(directory, "visualize net.nnue net.nnue --out out"));
    fs::copy(out.join("net2-fc0.svg"), out.join("copy.svg")).unwrap();
    fs::write(out.join("net2-fc1.svg"), "edited").unwrap();
    fs::write(out.join("empty.svg"), "").unwrap();
    get_stdout(&mut create_command(directory, "visualize net.nnue --out out"));

    let mut others: Vec<_> = fs::read_dir(&out)
        .unwrap()
        .map(|entry| entry.unwrap().file_name().into_string().unwrap())
        .filter(|name| !name.starts_with("net1-"))
        .collect();
    others.sort();
    assert_eq!(others.join(" "), "copy.svg empty.svg index.html net2-fc1.svg nets-histograms.svg");
    assert!(out.join("net1-fc0.svg").exists());
}

#[test]
fn a_difference_draws_only_what_changed() {
    let directory = tempdir().unwrap();
    let directory = directory.path();
    let mut net = synthetic_net("sfnnv5,l1=16", 1);
    fs::rename(save_net(&net, directory), directory.join("old.nnue")).unwrap();
    let list_differences = |nets| {
        let mut names = render_figures(directory, nets);
        names.retain(|name| name.starts_with("difference"));
        names.sort();
        names
    };
    assert_eq!(list_differences("old.nnue old.nnue"), [""; 0]);

    net.bias_mut()[3] += 5;
    save_net(&net, directory);
    let expected = ["difference-biases", "difference-histograms"];
    assert_eq!(list_differences("old.nnue net.nnue"), expected);
    let page = fs::read_to_string(directory.join("page.html")).unwrap();
    assert!(page.contains("<dt>unchanged</dt>"));
}
