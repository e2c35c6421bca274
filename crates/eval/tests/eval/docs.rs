//! The Rust examples of `docs/engines.md`, line for line, so that the names which they show stay.

use nnue_eval::Position;

#[allow(unused_variables, reason = "the page only shows how to get these values")]
fn load_net() -> Result<(), Box<dyn std::error::Error>> {
    // The page's file does not exist here.
    macro_rules! include_bytes {
        ($path:literal) => {
            $path.as_bytes()
        };
    }
    use nnue_format::{Network, Weights};

    let net = Network::load("my.nnue")?;
    let net = Network::from_bytes(include_bytes!("my.nnue"))?;
    let net = Network::from_reader(std::io::stdin())?;

    let l1 = net.architecture().l1;
    if let Weights::I16(weights) = net.tables()[0].weights() {
        let first_row = &weights[..l1];
    }
    let [fc0, fc1, fc2] = &net.stacks()[0];
    Ok(())
}

fn evaluate(net: nnue_format::Network, [root, position_after_move, next_root]: [Position; 3]) -> i32 {
    #[allow(unused_imports, reason = "the page's reader needs `Position`")]
    use nnue_eval::{AccumulatorStack, Evaluator, Position};

    let evaluator = Evaluator::new(net);
    let mut stack = AccumulatorStack::new(&evaluator, &root);

    stack.push(&position_after_move);
    let value = stack.evaluate().value;
    stack.pop();

    stack.reset(&next_root);
    value
}

#[test]
fn examples_run_and_match_the_docs() {
    assert!(load_net().is_err());
    let net = crate::synthetic::synthetic_net(&"sfnnv5,l1=32".parse().unwrap(), 1);
    let after_move: Position = "rnbqkbnr/pppppppp/8/8/4P3/8/PPPP1PPP/RNBQKBNR b KQkq - 0 1".parse().unwrap();
    let updated = evaluate(net.clone(), [Position::START, after_move, Position::START]);
    assert_eq!(updated, evaluate(net, [after_move; 3]));

    let examples = include_str!("../../../../docs/engines.md").split("```rust").skip(1);
    let lines = examples.flat_map(|rest| rest.split("```").next().unwrap().lines());
    let statements: Vec<_> = lines.map(|line| line.split("//").next().unwrap().trim()).collect();
    assert!(statements.len() > 10);
    for statement in statements {
        assert!(include_str!("docs.rs").contains(statement), "{statement}");
    }
}
