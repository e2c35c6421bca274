//! Connects the checks of `parser-checks` to libFuzzer.

/// Defines the fuzz target of one of that package's constants.
#[macro_export]
macro_rules! fuzz {
    ($target:ident) => {
        libfuzzer_sys::fuzz_target!(|input: &[u8]| {
            let _ = (parser_checks::$target.check)(input);
        });

        // libFuzzer's mutator uses failed comparisons; the custom one inserts tokens and boundary numbers.
        libfuzzer_sys::fuzz_mutator!(|data: &mut [u8], len: usize, max_len: usize, seed: u32| {
            if seed.is_multiple_of(2) {
                return libfuzzer_sys::fuzzer_mutate(data, len, max_len);
            }
            let mut input = data[..len].to_vec();
            parser_checks::$target.mutate(&mut input, seed.into());
            input.truncate(max_len);
            data[..input.len()].copy_from_slice(&input);
            input.len()
        });
    };
}
