-- The breaker's count, which must survive a restart.
ALTER TABLE offsets ADD consecutive_dead_letters bigint NOT NULL DEFAULT 0;

-- Every range of offsets that a reset passed over, so that it can be made up later.
CREATE TABLE skipped_ranges (
    id           bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    sink         text        NOT NULL,
    generation   integer     NOT NULL,
    topic        text        NOT NULL,
    partition    integer     NOT NULL,
    first_offset bigint      NOT NULL,
    -- NULL for the rest of a log that is gone, and whose end is unknown.
    last_offset  bigint,
    cluster_id   text,
    topic_id     text,
    -- The halt that the reset lifted, or 'reset'.
    cause        text        NOT NULL,
    skipped_by   text        NOT NULL DEFAULT session_user,
    skipped_at   timestamptz NOT NULL DEFAULT now()
);
