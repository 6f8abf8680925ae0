//! What the tests have in common: skipping, compiling workloads and running tools.

mod clickhouse;
mod command;
mod layers;
mod need;
mod postgres;
mod seeded;
mod terminal;

pub use clickhouse::{ClickHouse, Layout, free_port};
pub use command::{Outcome, compile_c, run, wait_until};
pub use layers::{assert_layers, source_files};
pub use need::{Missing, outside_data, program, root, skip};
pub use postgres::Postgres;
pub use seeded::seeded;
pub use terminal::Terminal;
