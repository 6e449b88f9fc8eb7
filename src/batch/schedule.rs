//! Arranges changes into statements, as few as the tables allow.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashSet};
use std::ops::Range;

use super::reduce::reduce;
use super::{Batch, Outcome, Step};
use crate::mapping::{Cell, Op};

/// Postgres holds a statement's arrays in memory, parsed and several times larger. Past about this size it gives that
/// memory back to the system after each statement, and pays for it again page by page.
const STEP_BYTES: usize = 64 << 10;

#[derive(Default)]
pub struct Schedule {
    pub steps: Vec<Step>,
    /// Changes, by position in the batch, that need no statement.
    pub dropped: Vec<(usize, Outcome)>,
}

impl Schedule {
    /// The statements for some of a batch's records.
    pub fn new(batch: &Batch, records: Range<usize>) -> Self {
        let changes = batch.changes_of(records);
        if batch.plan.needs_one_by_one() {
            return Self::one_by_one(batch, changes);
        }
        let mut schedule = Self::default();
        for (table, written) in batch.written.iter().enumerate() {
            let is_for_table = |change: &usize| batch.plan.targets[batch.changes.list[*change].target].table == table;
            let changes = changes.clone().filter(is_for_table);
            if batch.plan.sees_order(table, written) {
                schedule.add_in_order(batch, changes);
            } else {
                schedule.add_reduced(batch, changes);
            }
        }
        schedule
    }

    fn one_by_one(batch: &Batch, changes: Range<usize>) -> Self {
        let (list, plan) = (&batch.changes.list, &batch.plan);
        let mut changes: Vec<_> = changes.collect();
        for of_one_record in changes.chunk_by_mut(|a, b| list[*a].record == list[*b].record) {
            // A parent that went first would be refused, or cascade before the child's version was remembered.
            if of_one_record.iter().all(|&change| list[change].op != Op::Upsert) {
                of_one_record.sort_by_key(|&change| Reverse(plan.ancestors(plan.targets[list[change].target].table)));
            }
        }
        Self { steps: changes.into_iter().map(|change| Step::new(batch, vec![change])).collect(), dropped: Vec::new() }
    }

    fn add_reduced(&mut self, batch: &Batch, changes: impl Iterator<Item = usize>) {
        let reduced = reduce(batch, changes);
        self.dropped.extend(reduced.dropped);
        let mut shape = Shape::default();
        for round in reduced.rounds {
            let mut groups: BTreeMap<Shape, Vec<usize>> = BTreeMap::new();
            for change in round {
                shape.read(batch, change);
                match groups.get_mut(&shape) {
                    Some(group) => group.push(change),
                    None => drop(groups.insert(shape.clone(), vec![change])),
                }
            }
            groups.values().for_each(|group| self.add_steps(batch, group));
        }
    }

    /// Keeps every change in its place. A statement ends where a key comes again or the shape changes.
    fn add_in_order(&mut self, batch: &Batch, changes: impl Iterator<Item = usize>) {
        let (mut run, mut keys) = (Vec::new(), HashSet::new());
        let (mut run_shape, mut shape) = (Shape::default(), Shape::default());
        for change in changes {
            let key = batch.changes.bytes(batch.changes.list[change].key);
            shape.read(batch, change);
            if !run.is_empty() && (shape != run_shape || keys.contains(key)) {
                self.add_steps(batch, &std::mem::take(&mut run));
                keys.clear();
            }
            std::mem::swap(&mut run_shape, &mut shape);
            keys.insert(key);
            run.push(change);
        }
        self.add_steps(batch, &run);
    }

    /// `changes` have one shape, and distinct keys.
    fn add_steps(&mut self, batch: &Batch, changes: &[usize]) {
        let rows = (STEP_BYTES / batch.changes.mean_size_bytes().max(1)).max(1);
        self.steps.extend(changes.chunks(rows).map(|changes| Step::new(batch, changes.to_vec())));
    }
}

/// What changes must have in common to share a statement.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Shape {
    target: usize,
    op: Option<Op>,
    /// The columns with no value, where a row cannot choose that for itself, each with whether it is reset.
    lacking: Vec<(usize, bool)>,
}

impl Shape {
    fn read(&mut self, batch: &Batch, change: usize) {
        let change = &batch.changes.list[change];
        let table = batch.plan.table_of(&batch.plan.targets[change.target]);
        (self.target, self.op) = (change.target, Some(change.op));
        self.lacking.clear();
        for (position, (cell, column)) in batch.changes.cells(change).iter().zip(&table.columns).enumerate() {
            // DEFAULT cannot be chosen row by row, and an UPDATE OF trigger sees which columns a statement names.
            if (column.has_default || table.has_triggers) && matches!(cell, Cell::Untouched | Cell::Default) {
                self.lacking.push((position, *cell == Cell::Default));
            }
        }
    }
}
