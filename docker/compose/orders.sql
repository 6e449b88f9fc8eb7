CREATE TABLE orders (
    id bigint PRIMARY KEY,
    version integer NOT NULL,
    status text NOT NULL,
    total numeric(10, 2) NOT NULL CHECK (total >= 0),
    changed_at timestamptz NOT NULL
);
