-- One row for each generation of a sink.
CREATE TABLE generations (
    sink       text        NOT NULL,
    generation integer     NOT NULL,
    group_id   text        NOT NULL,
    -- Raised when something that replicas have cached changes. Every commit compares it.
    revision   bigint      NOT NULL DEFAULT 0,
    created_at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (sink, generation)
);

-- Who writes which table, so that two sinks cannot do so by mistake.
CREATE TABLE sink_tables (
    sink       text    NOT NULL,
    table_name text    NOT NULL,
    shared     boolean NOT NULL,
    PRIMARY KEY (sink, table_name)
);

-- The columns that records have carried. The sink leaves all others alone, unless its file names them.
CREATE TABLE written_columns (
    sink        text    NOT NULL,
    generation  integer NOT NULL,
    table_name  text    NOT NULL,
    column_name text    NOT NULL,
    PRIMARY KEY (sink, generation, table_name, column_name)
);

-- Every commit updates its rows here. The free space keeps those updates on their page.
CREATE TABLE offsets (
    sink         text        NOT NULL,
    generation   integer     NOT NULL,
    topic        text        NOT NULL,
    partition    integer     NOT NULL,
    next_offset  bigint      NOT NULL,
    -- The fence: each claim raises it, and only the latest claimant may commit.
    epoch        bigint      NOT NULL DEFAULT 0,
    -- Which log the offset belongs to.
    cluster_id   text,
    topic_id     text,
    leader_epoch integer,
    owner        text,
    halt_reason  text,
    last_error   text,
    updated_at   timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (sink, generation, topic, partition)
) WITH (fillfactor = 30);

CREATE TABLE dead_letters (
    id               bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    sink             text        NOT NULL,
    generation       integer     NOT NULL,
    topic            text        NOT NULL,
    partition        integer     NOT NULL,
    record_offset    bigint      NOT NULL,
    -- Milliseconds since 1970, since a producer can send what no timestamp holds.
    record_timestamp bigint,
    key              bytea,
    value            bytea,
    -- Name, value, name, value, ...
    headers          bytea[]     NOT NULL DEFAULT '{}',
    reason           text        NOT NULL,
    detail           text        NOT NULL,
    failed_at        timestamptz NOT NULL DEFAULT now()
);

CREATE INDEX dead_letters_by_sink ON dead_letters (sink, generation, id);

-- Lets a set-based statement refuse one of its rows.
CREATE FUNCTION refuse_unavailable(column_name text) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    RAISE EXCEPTION 'no stored value to keep' USING ERRCODE = '22R01', COLUMN = column_name;
END
$$;
