use super::*;

fn numeric(digits: i32, scale: i32) -> Column {
    Column::of(oid::NUMERIC).modifier((digits << 16 | scale & 0x7ff) + 4)
}

fn words(words: &[u16]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_be_bytes()).collect()
}

#[test]
fn integers_are_exact() {
    let bigint = Column::of(oid::INT8);
    for json in ["42", "42.0", "4.2e1", "4200e-2", r#""42""#, r#"" +042 ""#] {
        assert_eq!(bigint.binary(json), 42i64.to_be_bytes(), "{json}");
    }
    assert_eq!(bigint.binary("-9223372036854775808.0"), i64::MIN.to_be_bytes());
    assert_eq!(bigint.binary("0e999999999999999999999"), [0; 8]);
    assert_eq!(bigint.text_of(&Value::Bits("0101".into())), "5");
    bigint.refuses("fraction", &["42.5", "1e-999999999999"]);
    bigint.refuses("does not fit", &["9223372036854775808", "1e999999999999"]);
    bigint.refuses("expected a number", &["true", r#""""#, r#""0x10""#, r#""1e""#, "[1]", r#""NaN""#]);
}

#[test]
fn an_integer_fits_its_width() {
    assert_eq!(Column::of(oid::INT2).binary("-32768"), [0x80, 0]);
    assert_eq!(Column::of(oid::INT4).binary("2147483647"), i32::MAX.to_be_bytes());
    Column::of(oid::INT2).refuses("2 bytes", &["32768", "-32769"]);
    Column::of(oid::INT4).refuses("4 bytes", &["2147483648"]);
}

#[test]
fn floats_round_but_never_overflow_or_vanish() {
    let real = Column::of(oid::FLOAT4);
    assert_eq!(real.binary("0.1"), 0.1f32.to_be_bytes());
    assert_eq!(real.binary("-0"), (-0f32).to_be_bytes());
    assert_eq!(Column::of(oid::FLOAT8).binary("1e300"), 1e300f64.to_be_bytes());
    real.reads(&[(r#""NaN""#, "NaN"), (r#""-Infinity""#, "-inf"), ("16777217", "1.6777216e7")]);
    real.refuses("out of range", &["1e39", "1e-50"]);
    let key = real.exact();
    key.reads(&[("0.10", "1e-1")]);
    key.refuses("never rounded", &["16777217"]);
}

#[test]
fn numeric_keeps_every_digit_and_its_scale() {
    let any = Column::of(oid::NUMERIC);
    assert_eq!(any.binary("123456789.01234"), words(&[5, 2, 0, 5, 1, 2345, 6789, 123, 4000]));
    assert_eq!(any.binary(r#""-0.10""#), words(&[1, 0xffff, 0x4000, 2, 1000]));
    assert_eq!(any.binary("1e8"), words(&[1, 2, 0, 0, 1]));
    assert_eq!(any.binary("-0.00"), words(&[0, 0, 0, 2]));
    assert_eq!(any.binary(r#""NaN""#), words(&[0, 0, 0xc000, 0]));
    assert_eq!(any.encode(r#""-Infinity""#), Ok((words(&[0, 0, 0xf000, 0]), Vetted::ByServer)));
    any.refuses("at most", &["1e131072", "1e-16384"]);
}

#[test]
fn numeric_foresees_an_overflow_from_rounding() {
    assert_eq!(["999.994", "-999.99", "0.005", r#""NaN""#].map(|it| numeric(5, 2).vetted(it)), [Vetted::Fully; 4]);
    numeric(5, 2).refuses("numeric(5,2)", &["1000", "999.995", "-999.995", r#""Infinity""#]);
    assert_eq!([numeric(2, -2).vetted("9949"), numeric(2, 4).vetted("0.0099")], [Vetted::Fully; 2]);
    numeric(2, -2).refuses("too large", &["9950"]);
    numeric(2, 4).refuses("too large", &["0.01"]);
}

#[test]
fn a_numeric_key_is_never_rounded() {
    numeric(5, 2).exact().reads(&[("1.2300", "1.2300")]);
    numeric(5, 2).exact().refuses("never rounded", &["1.231"]);
}

#[test]
fn a_connect_decimal_needs_a_scale_unless_it_carries_one() {
    let scaled = |oid| Column::of(oid).rules(|rules| rules.hints.scale = Some(2));
    scaled(oid::NUMERIC).reads(&[(r#""MDk=""#, "123.45"), (r#""/2o=""#, "-1.50"), ("7.5", "7.5")]);
    scaled(oid::TEXT).reads(&[(r#""MDk=""#, "123.45")]);
    scaled(oid::NUMERIC).refuses("base64", &[r#""1.5""#, r#""""#]);
    Column::of(oid::NUMERIC).reads(&[(r#"{"scale":3,"value":"MDk="}"#, "12.345")]);
    Column::of(oid::NUMERIC).refuses("`scale`", &[r#""MDk=""#]);
}

#[test]
fn booleans_are_words_or_one_and_zero() {
    let boolean = Column::of(oid::BOOL);
    assert_eq!(["true", "1", r#""TRUE""#, "false", "0", r#""f""#].map(|it| boolean.binary(it)[0]), [1, 1, 1, 0, 0, 0]);
    boolean.refuses("true, false", &["2", r#""""#, r#""maybe""#]);
}
