use super::*;

/// Each group holds equal values, parted by spaces, and the groups ascend.
#[track_caller]
fn assert_order(oid: u32, groups: &[&str]) {
    let column = Column::of(oid);
    let key = |json| {
        let mut key = Vec::new();
        column.column_type().append_sort_key(&column.binary(json), &mut key);
        key
    };
    let ranked: Vec<_> =
        groups.iter().zip(0..).flat_map(|(group, rank)| group.split(' ').map(move |it| (it, rank))).collect();
    for (left, left_rank) in &ranked {
        for (right, right_rank) in &ranked {
            assert_eq!(key(left).cmp(&key(right)), i32::cmp(left_rank, right_rank), "{left} against {right}");
            assert!(left_rank == right_rank || !key(left).starts_with(&key(right)), "{right} is a prefix of {left}");
        }
    }
}

#[test]
fn numbers_sort_as_postgres_sorts_them() {
    assert_order(oid::INT4, &["-2147483648", "-1", "0", "9", "10 10.0", "256"]);
    let numbers = [
        r#""-Infinity""#,
        "-1e9",
        "-1.00000001",
        "-1 -1.00",
        "-0.00001",
        "0 -0 0.000",
        "0.00001",
        "1 1.0 1.00000 10e-1",
        "1.00000001",
        "1.0256",
        "9999",
        "10000",
        r#""Infinity""#,
        r#""NaN" "nan""#,
    ];
    assert_order(oid::NUMERIC, &numbers);
    assert_order(oid::FLOAT8, &numbers);
    assert_order(oid::FLOAT4, &["-2", "-0 0", "0.5", r#""NaN""#]);
}

#[test]
fn times_and_bytes_sort_as_postgres_sorts_them() {
    let same_instant = r#""2024-01-01T00:00Z" "2024-01-01T01:00+01""#;
    assert_order(oid::TIMESTAMPTZ, &[r#""-infinity""#, r#""1999-01-01""#, same_instant, r#""infinity""#]);
    assert_order(oid::BYTEA, &[r#""""#, r#""AA==""#, r#""AAA=""#, r#""AAE=""#, r#""AQ==""#, r#""/w==""#]);
    assert_order(oid::TEXT, &[r#""""#, r#""a""#, r#""ab""#]);
}

#[test]
fn only_some_types_can_be_compared_here() {
    let local = |column: Column| (column.column_type().equality_is_local(), column.column_type().order_is_local());
    assert_eq!([oid::NUMERIC, oid::UUID, oid::TIMESTAMP].map(Column::of).map(local), [(true, true); 3]);
    assert_eq!([oid::JSONB, oid::BPCHAR, oid::INTERVAL, 70_000].map(Column::of).map(local), [(false, false); 4]);
    assert_eq!(local(Column::of(oid::VARCHAR)), (true, false));
    assert_eq!(local(Column::of(oid::TEXT).facts(|facts| facts.deterministic_collation = false)), (false, false));
    assert_eq!(local(Column::of(70_000).facts(|facts| facts.enum_labels = Some(Vec::new()))), (true, false));
}
