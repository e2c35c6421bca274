use nnue_features::{Block, Factors, FeatureSpec};

#[test]
fn strings_are_normalized() {
    for (input, expected) in [
        ("halfkav2-hm ^", "HalfKAv2_hm^"),
        ("Full_Threats^", "Full_Threats_v10+HalfKAv2_hm^"),
        ("Full_Threats", "Full_Threats_v10+HalfKAv2_hm"),
        ("Full_Threats + PP_3Wide + HalfKAv2_hm^", "Full_Threats+PP_3Wide+HalfKAv2_hm^"),
        ("Full_Threats+PP_3Wide+K32Q2^", "Full_Threats+PP_3Wide+K32Q2^"),
        ("Full_Threats+PP_3Wide+K32H3^", "Full_Threats_v19+PP_3Wide_v19+K32H3^"),
        ("k32h3^^+full-threats-v16^^+PP_3Wide_v16", "K32H3^^+Full_Threats_v16^^+PP_3Wide_v16"),
        ("Full_Threats_v19+PP_3Wide_v16+HalfKP", "Full_Threats_v19+PP_3Wide+HalfKP"),
    ] {
        let spec: FeatureSpec = input.parse().unwrap();
        assert_eq!(spec.to_string(), expected);
        assert_eq!(expected.parse(), Ok(spec));
    }
}

#[test]
fn parse_errors_name_the_cause() {
    for (input, hint) in [
        ("HalfKAv2hm^", "did you mean HalfKAv2_hm?"),
        ("HalfKP+", "\"\"; the blocks are HalfKP, "),
        ("HalfKP+HalfKP^", "twice"),
        ("PP_3Wide^+HalfKP", "no virtual rows"),
        ("HalfKP^^", "no hierarchical factor tables"),
    ] {
        let message = input.parse::<FeatureSpec>().unwrap_err().to_string();
        assert!(message.contains(hint), "{message}");
    }
}

#[test]
fn every_single_block_round_trips() {
    for block in Block::ALL {
        for factors in [Factors::Off, Factors::On, Factors::Hierarchical] {
            let spec = FeatureSpec::new(&[block], factors);
            assert_eq!(spec.to_string().parse(), Ok(spec));
        }
    }
}

#[test]
fn hierarchical_factors_are_added_and_removed() {
    for (flat, hierarchical) in [
        ("Full_Threats+PP_3Wide+K32H3^", "Full_Threats^^+PP_3Wide^^+K32H3^^"),
        ("PP_3Wide+HalfKAv2_hm^+HalfKP", "PP_3Wide^^+HalfKAv2_hm^+HalfKP"),
    ] {
        let [flat, hierarchical] = [flat, hierarchical].map(|text| text.parse::<FeatureSpec>().unwrap());
        assert_eq!(flat.with_hierarchical_factors(true), hierarchical);
        assert_eq!(hierarchical.with_hierarchical_factors(false), flat);
        assert_eq!((flat.factors(), hierarchical.factors()), (Factors::On, Factors::Hierarchical));
    }
}
