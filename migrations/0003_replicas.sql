-- What each replica last said about itself, so that `status` needs no running service to ask.
CREATE TABLE replicas (
    sink       text        NOT NULL,
    generation integer     NOT NULL,
    -- One run of one process. A container that restarts has the same owner again.
    instance   bigint      NOT NULL,
    is_running boolean     NOT NULL,
    report     jsonb       NOT NULL,
    seen_at    timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (sink, generation, instance)
) WITH (fillfactor = 50);
