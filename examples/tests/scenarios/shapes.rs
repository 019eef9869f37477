//! Each example's waiting instances would survive a deploy of this code.

use std::path::Path;

use workflow_examples::{batch, claims, disputes, orders, quotes};
use workflow_runtime::testing::ShapeFiles;

#[test]
fn no_listed_shape_is_stranded() {
    let folder = tempfile::tempdir().unwrap();
    let database = folder.path().join("test.db");
    for (name, builder) in [
        ("batch", batch::builder(&database)),
        ("claims", claims::builder(&database)),
        ("disputes", disputes::builder(&database)),
        ("orders", orders::builder(&database)),
        ("quotes", quotes::builder(&database)),
    ] {
        ShapeFiles::new(&builder.unwrap(), Path::new("shapes").join(name)).check();
    }
}
