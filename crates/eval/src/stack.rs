//! Accumulators along a line of play.

use nnue_features::{Color, Position, select_psqt_bucket, select_stack};

use crate::accumulator::Accumulator;
use crate::updater::Updater;
use crate::{Activations, Evaluation, Evaluator};

struct Frame {
    position: Position,
    /// Whether the accumulators are up to date for the position.
    is_computed: bool,
    /// White's and Black's.
    accumulators: [Accumulator; 2],
}

impl Frame {
    fn new(l1: usize) -> Self {
        let accumulators = [(); 2].map(|()| Accumulator::zeroed(l1));
        Self { position: Position::START, is_computed: false, accumulators }
    }
}

/// One thread's line of positions, from the root of its search to the current one.
///
/// [`push`](Self::push) only records a position. The work is done by
/// [`evaluate`](Self::evaluate), from the nearest earlier position that has been evaluated, so
/// nodes that are cut off cost nothing. Neither allocates within
/// [`RESERVED_PLIES`](Self::RESERVED_PLIES) of the root.
pub struct AccumulatorStack<'net> {
    evaluator: &'net Evaluator,
    frames: Vec<Frame>,
    top: usize,
    updater: Updater<'net>,
    activations: Activations,
}

impl<'net> AccumulatorStack<'net> {
    /// The depth for which memory is preallocated. A deeper line makes the stack grow.
    pub const RESERVED_PLIES: usize = 256;

    /// A stack that holds only `root`.
    pub fn new(evaluator: &'net Evaluator, root: &Position) -> Self {
        let l1 = evaluator.spec.transformer.width;
        let mut stack = Self {
            evaluator,
            frames: (0..=Self::RESERVED_PLIES).map(|_| Frame::new(l1)).collect(),
            top: 0,
            updater: Updater::new(evaluator),
            activations: evaluator.head.new_activations(),
        };
        stack.reset(root);
        stack
    }

    /// Resets the stack to `root`. The refresh cache is kept, so a similar position is fast.
    pub fn reset(&mut self, root: &Position) {
        self.top = 0;
        self.set_top(root);
    }

    /// Pushes the position after a move of any kind, a null move included.
    ///
    /// What changed is found by comparing the boards, so any position gives the correct result.
    #[inline]
    pub fn push(&mut self, position: &Position) {
        self.top += 1;
        if self.top == self.frames.len() {
            self.frames.push(Frame::new(self.evaluator.spec.transformer.width));
        }
        self.set_top(position);
    }

    /// Undoes the last [`push`](Self::push) and returns its position; `None` at the root.
    #[inline]
    pub fn pop(&mut self) -> Option<Position> {
        let position = *self.position();
        self.top = self.top.checked_sub(1)?;
        Some(position)
    }

    /// The current position.
    #[inline]
    pub fn position(&self) -> &Position {
        &self.frames[self.top].position
    }

    /// Evaluates the current position for the side to move.
    pub fn evaluate(&mut self) -> Evaluation {
        self.update_accumulators();
        let evaluator = self.evaluator;
        let Frame { position, accumulators, .. } = &self.frames[self.top];
        let side_to_move = position.side_to_move();
        let [stm, nstm] = [&accumulators[side_to_move as usize], &accumulators[!side_to_move as usize]];
        let (stack, bucket) = (select_stack(&evaluator.spec, position), select_psqt_bucket(&evaluator.spec, position));
        let positional =
            evaluator.head.forward(evaluator.level, stack, [&stm.values, &nstm.values], &mut self.activations);
        Evaluation::new(&evaluator.spec, [stm.psqt[bucket], nstm.psqt[bucket]], positional)
    }

    /// The layers' outputs in the last [`evaluate`](Self::evaluate).
    pub fn activations(&self) -> &Activations {
        &self.activations
    }

    #[inline]
    fn set_top(&mut self, position: &Position) {
        let frame = &mut self.frames[self.top];
        // A search that repeats a move with another window pushes the position that the frame still holds.
        frame.is_computed &= frame.position == *position;
        frame.position = *position;
    }

    /// Brings the current position up to date, and its parent for the sake of its other children.
    fn update_accumulators(&mut self) {
        let line = &mut self.frames[..=self.top];
        let mut source = line.iter().rposition(|frame| frame.is_computed).unwrap_or_else(|| {
            let root = &mut line[0];
            for (perspective, target) in Color::ALL.into_iter().zip(&mut root.accumulators) {
                self.updater.refresh(&root.position, perspective, target);
            }
            root.is_computed = true;
            0
        });
        for index in (source + 1).max(self.top.saturating_sub(1))..=self.top {
            let (earlier, later) = line.split_at_mut(index);
            let (parent, frame) = (&earlier[source], &mut later[0]);
            let positions = [&parent.position, &frame.position];
            self.updater.update(positions, &parent.accumulators, &mut frame.accumulators);
            (frame.is_computed, source) = (true, index);
        }
    }
}
