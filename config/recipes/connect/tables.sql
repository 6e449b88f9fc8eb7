CREATE TABLE payments (
    id      bigint PRIMARY KEY,
    amount  numeric,
    paid_at timestamptz NOT NULL
);
