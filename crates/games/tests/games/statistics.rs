//! The published figures are those in the tests of fastchess (github.com/Disservin/fastchess):
//! `app/tests/elo_test.cpp` at 2f5e888 and `app/tests/sprt_test.cpp` at 0cbac49. It counts a win
//! with a loss apart from two draws; here they are added.

use nnue_games::EloModel::{Logistic, Normalized};
use nnue_games::{BadSprt, Pentanomial, Sprt};
use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;

#[track_caller]
fn assert_rounds_to(value: f64, published: f64) {
    assert!((value - published).abs() <= 0.005, "got {value}, expected {published}");
}

#[test]
fn elo_is_as_published() {
    for (pairs, published) in [
        ([34, 54, 31 + 32, 64, 75], [55.58, 27.65, 57.94, 28.28]),
        ([332, 433, 457 + 41, 333, 334], [-8.64, 10.33, -9.17, 10.96]),
        ([7895, 8757, 5485 + 200, 568, 9999], [-21.04, 2.95, -19.01, 2.65]),
    ] {
        let estimate = Pentanomial(pairs).estimate().unwrap();
        let (normalized, normalized_error) = estimate.normalized.unwrap();
        let actual = [estimate.elo, estimate.error(), normalized, normalized_error];
        (0..4).for_each(|i| assert_rounds_to(actual[i], published[i]));
    }
    let estimate = Pentanomial([332, 433, 498, 333, 334]).estimate().unwrap();
    assert_rounds_to(100.0 * estimate.los, 5.05);
}

#[test]
fn likelihood_ratios_are_as_published() {
    for (model, bounds, pairs, published) in [
        (Normalized, [0.0, 2.0], [365, 16618, 36029 + 200, 16974, 390], 2.25),
        (Normalized, [-1.75, 0.25], [127, 4883, 10311 + 401, 5150, 104], 3.01),
        (Logistic, [0.5, 2.5], [223, 9863, 20279 + 1000, 10037, 246], -3.07),
        (Logistic, [0.0, 2.0], [871, 26175, 55003 + 980, 26678, 821], -4.98),
    ] {
        let test = Sprt::new(model, bounds, 0.05, 0.05).unwrap();
        assert_rounds_to(test.llr(&Pentanomial(pairs)), published);
        assert_rounds_to(test.thresholds()[0], -2.94);
        assert_rounds_to(test.thresholds()[1], 2.94);
    }
}

/// Only won and lost pairs then have weight, and a lead of `t` deviations needs the fraction of wins to be
/// `(1 + t / sqrt(1 + t²)) / 2`.
#[test]
fn the_ratio_of_a_sweep_has_its_closed_form() {
    let lead = 5.0 * 2f64.sqrt() * 10f64.ln() / 800.0;
    let test = Sprt::new(Normalized, [0.0, 5.0], 0.05, 0.05).unwrap();
    let expected = 5000.0 * (lead / lead.hypot(1.0)).ln_1p();
    assert_rounds_to(test.llr(&Pentanomial([0, 0, 0, 0, 5000])), expected);
}

#[test]
fn zero_variance_gives_a_nonzero_interval() {
    assert_eq!(Pentanomial::default().estimate(), None);
    let drawn = Pentanomial([0, 0, 50, 0, 0]).estimate().unwrap();
    assert_eq!((drawn.elo, drawn.los), (0.0, 0.5));
    assert_rounds_to(drawn.error(), 24.75);

    let sweep = Pentanomial([0, 0, 0, 0, 50]).estimate().unwrap();
    let almost = Pentanomial([0, 0, 0, 1, 49]).estimate().unwrap();
    assert!(sweep.elo.is_finite() && sweep.elo > almost.elo);
    assert!(sweep.interval[0] < sweep.elo && sweep.interval[1] == f64::INFINITY);
    let swept = Pentanomial([50, 0, 0, 0, 0]).estimate().unwrap();
    assert_rounds_to(swept.elo, -sweep.elo);
}

#[test]
fn the_ratio_is_symmetric_and_increases_with_a_won_pair_on_any_counts() {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(1);
    for _ in 0..300 {
        let counts = [(); 5].map(|()| [0, 0, 1, 3, 40, 100_000][rng.random_range(0..6)]);
        let bound = [1.0, 10.0, 100.0][rng.random_range(0..3)];
        for model in [Normalized, Logistic] {
            let llr = |bounds, counts| {
                let test = Sprt::new(model, bounds, 0.05, 0.05).unwrap();
                test.llr(&Pentanomial(counts))
            };
            let (mut mirrored, mut better) = (counts, counts);
            mirrored.reverse();
            better[4] += 1;
            let actual = llr([0.0, bound], counts);
            let sum = actual + llr([-bound, 0.0], mirrored);
            assert!(sum.abs() <= 1e-4 * (1.0 + actual.abs()), "{model:?} {bound} {counts:?}");
            // A first won pair among draws widens the deviation too, so it may lower a normalized lead.
            assert!(model == Normalized || llr([0.0, bound], better) > actual, "{model:?} {bound} {counts:?}");
        }
    }
}

#[test]
fn error_rates_match_their_nominal_values_for_equal_players() {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(2);
    let mut play = |pairs: &mut Pentanomial| {
        pairs.0[[0, 1, 1, 2, 2, 2, 2, 3, 3, 4][rng.random_range(0..10)]] += 1;
    };
    let test = Sprt::new(Logistic, [0.0, 60.0], 0.05, 0.05).unwrap();
    let (mut outside, mut passed) = (0, 0);
    for _ in 0..1000 {
        let mut pairs = Pentanomial::default();
        (0..200).for_each(|_| play(&mut pairs));
        let [low, high] = pairs.estimate().unwrap().interval;
        outside += u32::from(low > 0.0 || high < 0.0);

        let mut pairs = Pentanomial::default();
        let mut decisions = std::iter::repeat_with(|| {
            play(&mut pairs);
            test.passed(&pairs)
        });
        passed += u32::from(decisions.find_map(|decision| decision).unwrap());
    }
    assert!((30..=70).contains(&outside), "{outside}");
    assert!((25..=70).contains(&passed), "{passed}");
}

#[test]
fn invalid_parameters_are_rejected() {
    for bounds in [[5.0, 0.0], [0.0, 0.0], [0.0, f64::NAN], [0.0, 101.0]] {
        assert_eq!(Sprt::new(Logistic, bounds, 0.05, 0.05), Err(BadSprt::Bounds));
    }
    assert_eq!(Sprt::new(Logistic, [0.0, 5.0], 0.0, 0.05), Err(BadSprt::Rates));
}
