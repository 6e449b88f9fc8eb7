CREATE TABLE orders (
    id          bigint PRIMARY KEY,
    version     bigint NOT NULL,
    status      text,
    customer_id text,
    total       numeric,
    changed_at  timestamptz
);

CREATE TABLE order_history (
    order_id bigint,
    version  bigint,
    type     text NOT NULL,
    event    jsonb NOT NULL,
    PRIMARY KEY (order_id, version)
);
