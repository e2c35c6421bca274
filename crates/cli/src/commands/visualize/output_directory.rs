//! The directory that holds a page and its figures.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use nnue_plot::{Section, has_figure, is_page, page};
use rayon::prelude::*;

use crate::output::Output;
use crate::stop;

const INDEX: &str = "index.html";

pub(super) struct OutputDirectory<'a> {
    path: &'a Path,
    overwrite: bool,
    inputs: &'a [PathBuf],
    /// Its lock also keeps a second command from writing the figures.
    index: Output,
    /// The page that an earlier command left there.
    old_page: Option<String>,
}

impl<'a> OutputDirectory<'a> {
    /// Creates the directory if necessary. The page and figures of an earlier `visualize` may be
    /// replaced; any other file only with `overwrite`.
    pub(super) fn open(path: &'a Path, overwrite: bool, inputs: &'a [PathBuf]) -> Result<Self> {
        fs::create_dir_all(path).with_context(|| path.display().to_string())?;
        let index = path.join(INDEX);
        let old_page = read_regular_file(&index).filter(|text| is_page(text));
        Ok(Self {
            path,
            overwrite,
            inputs,
            index: Output::reserve(&index, overwrite || old_page.is_some(), inputs)?,
            old_page,
        })
    }

    /// Returns the page's path. The page comes last, since the old one lists what to remove.
    pub(super) fn write(&self, sections: &[Section]) -> Result<&Path> {
        let figures: Vec<_> = sections.iter().flat_map(Section::figures).collect();
        let outputs = figures
            .iter()
            .map(|figure| self.reserve_figure(figure.name(), figure.svg()))
            .collect::<Result<Vec<_>>>()?;
        stop::check()?;
        figures
            .par_iter()
            .zip(&outputs)
            .try_for_each(|(figure, output)| output.replace(|file| file.write_all(figure.svg().as_bytes())))?;
        let names: Vec<_> = figures.iter().map(|figure| figure.name()).collect();
        self.remove_stale_figures(&names).with_context(|| self.path.display().to_string())?;
        self.index.replace(|file| file.write_all(page(sections).as_bytes()))?;
        Ok(self.index.path())
    }

    pub(super) fn get_figure_path(&self, name: &str) -> PathBuf {
        self.path.join(format!("{name}.svg"))
    }

    fn reserve_figure(&self, name: &str, svg: &str) -> Result<Output> {
        let path = self.get_figure_path(name);
        let is_generated = read_regular_file(&path).is_some_and(|existing| {
            let old_page = self.old_page.as_deref();
            existing == svg || old_page.is_some_and(|page| has_figure(page, name, &existing))
        });
        Output::reserve(&path, self.overwrite || is_generated, self.inputs)
    }

    /// Removes only files that the old page embeds verbatim, so never a user's file.
    fn remove_stale_figures(&self, kept: &[&str]) -> Result<()> {
        let Some(old_page) = &self.old_page else {
            return Ok(());
        };
        for entry in fs::read_dir(self.path)? {
            let entry = entry?;
            if let Some(name) = entry.file_name().to_str().and_then(|n| n.strip_suffix(".svg"))
                && !kept.contains(&name)
                && entry.file_type()?.is_file()
                && fs::read_to_string(entry.path()).is_ok_and(|svg| has_figure(old_page, name, &svg))
            {
                fs::remove_file(entry.path())?;
            }
        }
        Ok(())
    }
}

/// Reading a named pipe would block.
fn read_regular_file(path: &Path) -> Option<String> {
    path.is_file().then(|| fs::read_to_string(path).ok())?
}
