//! From decoded events to changes of rows. No I/O.

mod by_name;
mod change;
mod convert;
mod event_time;
mod mapper;
mod plan;
mod row;
mod table;
mod target;

pub use by_name::folded;
pub use change::{Cell, Change, Changes, Op, Span};
pub use convert::{ColumnType, Rules, TypeFacts, oid};
pub use mapper::{FieldCounts, Mapped, Mapper};
pub use plan::{Plan, PlannedTable};
pub use table::{Column, Table, UniqueIndex};
pub use target::Target;
