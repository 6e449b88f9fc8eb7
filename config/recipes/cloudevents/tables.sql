CREATE TABLE doors (
    id         text PRIMARY KEY,
    state      text,
    changed_at timestamptz NOT NULL
);
