//! What a file's header says about the Stockfish releases that play it. A net without a header has no such facts.

use std::path::Path;

use nnue_format::{AnyArchitecture, AnyNetwork, Architecture, Encoding, FileFormat, NetFile, Preset};
use nnue_uci::Release;

use crate::Comparison;
use crate::net::evaluate_variant;

/// The properties of a `.nnue` file that decide which releases load it.
#[derive(Clone, Copy, Debug)]
pub struct NetHeader<'a> {
    /// The encoding of its tensors.
    pub encoding: Encoding,
    /// The releases that load the file as it is.
    pub releases: &'a [&'static str],
}

/// Names the Stockfish releases or development versions that play nets of `format`; `None` if there are none.
pub fn format_engines(format: &FileFormat) -> Option<String> {
    match (format.releases, format.development_commits) {
        ([], None) => None,
        ([], Some([first, last])) => Some(format!("development versions of Stockfish (commits {first} to {last})")),
        (releases, _) => Some(format_releases(releases)),
    }
}

/// Formats a list of Stockfish releases.
pub fn format_releases(releases: &[&str]) -> String {
    match releases {
        [] => "no Stockfish release".to_owned(),
        _ => format!("Stockfish {}", releases.join(", ")),
    }
}

/// The architecture that `--arch` names for this file, if the file has such a notation.
fn parse_notation(network: &AnyNetwork) -> Option<Architecture> {
    network.architecture().describe_file().notation?.parse().ok()
}

/// The likely reason that `engine` rejects a file of `network`. `header` is that of the user's own file.
pub fn explain_rejection(engine: &str, network: &AnyNetwork, header: Option<NetHeader<'_>>) -> String {
    let Some(architecture) = parse_notation(network) else {
        return format!("the engine refused the file, which holds {}", network.architecture());
    };
    let expected = architecture.encoding();
    let number = Release::from_name(engine).map(|release| release.number);
    let release = number.filter(|number| architecture.releases(expected).contains(number));
    let is_for_development_build =
        number.is_none() && architecture.preset().and_then(Preset::development_commits).is_some();
    let reason = match (release, header) {
        (_, Some(NetHeader { encoding, .. }))
            if encoding != expected && (release.is_some() || is_for_development_build) =>
        {
            format!("it reads only {expected} nets, and this one is {encoding}; `nnue-cli serialize` converts it")
        }
        (None, _) => describe_releases(engine, &architecture),
        (Some(number), Some(header)) if !header.releases.contains(&number) => {
            "its description is too long; `nnue-cli serialize --description` replaces it".to_owned()
        }
        _ => "the net is compatible with that release, so the engine may be unable to open the file, \
            or lack its other net; if the net is compiled in, pass --embedded"
            .to_owned(),
    };
    format!("the engine refused the file: {reason}")
}

/// Names the architecture of `network`, any releases that play it, and the nets that `engine` plays if it is a release.
pub fn describe_compatible_releases(engine: &str, network: &AnyNetwork) -> String {
    match parse_notation(network) {
        Some(architecture) => describe_releases(engine, &architecture),
        None => format!("the net is {}", network.architecture()),
    }
}

fn describe_engines(architecture: &Architecture) -> Option<String> {
    format_engines(&AnyArchitecture::from(architecture.clone()).describe_file())
}

fn format_notation(architecture: &Architecture) -> String {
    architecture.without_stored_stack_table().notation()
}

fn describe_releases(engine: &str, architecture: &Architecture) -> String {
    let release_names = describe_engines(architecture).unwrap_or_else(|| format_releases(&[]));
    let mut text = format!("the net is {}, which is for {release_names}", format_notation(architecture));
    if let Some(Release { number, .. }) = Release::from_name(engine) {
        let presets = Preset::ALL.into_iter().filter(|preset| preset.releases().contains(&number));
        let names: Vec<_> = presets.map(Preset::name).collect();
        text += &format!("; Stockfish {number} plays {}", names.join(" and "));
    } else if let Some(newest) = Preset::ALL.last()
        && let Some([first, _]) = newest.development_commits()
        && architecture.preset() != Some(*newest)
        && engine.starts_with("Stockfish dev-")
    {
        text += &format!("; development versions from commit {first} on play {}", newest.name());
    }
    text
}

/// A file's header does not record its head, scales or rounding, so this tries those of each release.
pub(crate) fn find_matching_architecture(
    network: &AnyNetwork,
    file: &Path,
    comparison: &Comparison<'_>,
) -> Option<String> {
    let net_architecture = &parse_notation(network)?;
    let mut candidates = Vec::new();
    for preset in Preset::ALL.map(Preset::architecture) {
        let Architecture { blocks, l1, l2, l3, stacks, stack_selector, psqt_buckets, .. } = net_architecture.clone();
        let candidate = Architecture { blocks, l1, l2, l3, stacks, stack_selector, psqt_buckets, ..preset };
        if candidate != *net_architecture && !candidates.contains(&candidate) && candidate.validate().is_ok() {
            candidates.push(candidate);
        }
    }
    let engine_architecture = candidates.into_iter().find(|candidate| {
        NetFile::open(file, Some(candidate)).is_ok_and(|net| {
            let result = comparison.compare(&evaluate_variant(&net.network.into(), comparison.positions()));
            !result.pairs.is_empty() && result.mismatch_count() == 0
        })
    })?;
    let (net_scale, engine_scale) = (net_architecture.scales.transformer, engine_architecture.scales.transformer);
    let consequence = if net_scale != engine_scale {
        format!("wrong scale: the transformer is quantized at {net_scale}, and the engine takes it at {engine_scale}")
    } else if net_architecture.head != engine_architecture.head {
        format!(
            "wrong release: the net has the {} head, and the engine the {} head",
            net_architecture.head.name(),
            engine_architecture.head.name()
        )
    } else {
        "the engine's arithmetic differs".to_owned()
    };
    let describe = |architecture: &Architecture| match describe_engines(architecture) {
        None => format_notation(architecture),
        Some(engines) => format!("{} ({engines})", format_notation(architecture)),
    };
    Some(format!(
        "{consequence}. The net is {}, but every evaluation matches the same file read as {}; \
         if it was made for that, pass --arch {}",
        describe(net_architecture),
        describe(&engine_architecture),
        format_notation(&engine_architecture)
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_architecture_that_the_engine_plays_is_named() {
        let net = "the net is sfnnv5, which is for Stockfish 15.1";
        for (engine, suffix) in [
            ("Stockfish 19", "; Stockfish 19 plays sfnnv16"),
            ("Stockfish dev-20270108-nogit", "; development versions from commit 26647279 on play sfnnv20"),
            ("Berserk 13", ""),
        ] {
            assert_eq!(describe_releases(engine, &Preset::Sfnnv5.architecture()), format!("{net}{suffix}"));
        }
    }
}
