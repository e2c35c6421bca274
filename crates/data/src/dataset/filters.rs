//! The filters of each file of a data set.

use std::sync::Arc;

use super::{Dataset, InputFile};
use crate::filter::{FileFilters, RandomSkipping};
use crate::{Error, Filter, Filters, SourceDescription};

impl Dataset {
    /// The same files, each with the item of `filters` at its index, if that is `Some`, instead of the filters
    /// that it is read with. The settings after a path still apply to those.
    pub fn with_file_filters(&self, filters: Vec<Option<Filters>>) -> Self {
        let mut filters = filters.into_iter();
        self.map_sources(|source| InputFile { filters: filters.next().flatten().map(Arc::new), ..source.clone() })
    }

    /// The same files, without filters of their own and without the filter settings after their paths.
    pub fn without_file_filters(&self) -> Self {
        self.map_sources(|source| InputFile { filters: None, filter_settings: Vec::new(), ..source.clone() })
    }

    /// Whether any file has filters or filter settings of its own.
    pub fn has_file_filters(&self) -> bool {
        self.sources().iter().any(|source| source.filters.is_some() || !source.filter_settings.is_empty())
    }

    /// For each file, the filters that apply to it when the data set is read with `filters`.
    ///
    /// # Errors
    ///
    /// [`Error::Option`] if a value is out of range.
    pub fn resolve_filters(&self, filters: &Filters) -> Result<Vec<Filters>, Error> {
        filters.validate()?;
        self.sources().iter().map(|source| source.resolve_filters(filters)).collect()
    }

    pub(crate) fn compile_filters(&self, filters: &Filters) -> Result<FileFilters, Error> {
        self.resolve_filters(filters).map(|options| FileFilters::new(options, RandomSkipping::Drop))
    }

    /// `None` if neither `filters` nor a file asks for filtering.
    pub(super) fn compile_optional_filters(&self, filters: Option<&Filters>) -> Result<Option<FileFilters>, Error> {
        let filters = filters.or(self.has_file_filters().then_some(&Filters::NONE));
        filters.map(|filters| self.compile_filters(filters)).transpose()
    }

    /// One warning for each kind of file that lacks a field that an enabled filter needs.
    pub fn get_filter_warnings(&self, filters: &Filters) -> Vec<String> {
        let mut warnings = Vec::new();
        for source in self.sources().iter().filter(|source| source.has_scores) {
            // Invalid filters are an error when the file is read.
            let warning = source.resolve_filters(filters).ok().and_then(|filters| describe_limits(source, &filters));
            warnings.extend(warning.filter(|warning| !warnings.contains(warning)));
        }
        warnings
    }
}

impl InputFile {
    fn resolve_filters(&self, default: &Filters) -> Result<Filters, Error> {
        let mut filters = self.filters.as_deref().unwrap_or(default).clone();
        for (key, value) in &self.filter_settings {
            filters.set(key, value).map_err(|error| Error::from_setting(&self.name, key, &error.to_string()))?;
        }
        match filters.validate() {
            Err(Error::Option { option, actual, expected }) => {
                Err(Error::Option { option: format!("the {option} of {}", self.name), actual, expected })
            }
            result => result.map(|()| filters),
        }
    }
}

fn describe_limits(description: &SourceDescription, filters: &Filters) -> Option<String> {
    let enabled = Filter::ALL.into_iter().filter(|&filter| filters.is_enabled(filter));
    let effects: Vec<_> = enabled
        .filter_map(|filter| match filter {
            Filter::Smart | Filter::NotQuiet if !description.has_moves => {
                Some(format!("\"{}\" finds only checks", filter.name()))
            }
            _ if filters.applies_to(filter, description) => None,
            _ => Some(format!("\"{}\" is skipped", filter.name())),
        })
        .collect();
    let fields =
        [("moves", description.has_moves), ("plies", description.has_plies), ("results", description.has_results)];
    let missing = fields.into_iter().filter(|&(_, is_present)| !is_present);
    let missing: Vec<_> = missing.map(|(field, _)| field).collect();
    (!effects.is_empty()).then(|| {
        let (format, missing) = (description.format, missing.join(" or "));
        let effects = effects.join(", ");
        format!("{format} has no {missing}, so for it the filter {effects}")
    })
}
