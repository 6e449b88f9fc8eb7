ALTER TABLE generations
    ADD state text NOT NULL DEFAULT 'live' CHECK (state IN ('building', 'ready', 'live', 'standby', 'gone')),
    -- The sink file with its defaults filled in, its variables unexpanded, and no Kafka properties.
    ADD definition text NOT NULL DEFAULT '',
    -- The sum of the offsets that a build started from, for its progress.
    ADD start_total bigint NOT NULL DEFAULT 0,
    -- The tables that the user made, in a shape of their own, and that are so not expected to match the others.
    ADD own_shapes text[] NOT NULL DEFAULT '{}';

CREATE UNIQUE INDEX one_live_generation ON generations (sink) WHERE state = 'live';

-- Brings two generations to the same offsets. It lapses by itself, so a command that is killed stalls nothing.
ALTER TABLE offsets ADD stop_at bigint, ADD stop_until timestamptz;
