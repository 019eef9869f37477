use workflow_runtime::prelude::*;

const TOTALS: Table<u32> = Table::new("totals");

#[process]
async fn flow() {
    TOTALS.put("today", &1);
}

fn main() {}
