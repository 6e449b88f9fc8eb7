ALTER TABLE dead_letters
    -- When a redrive found that the table already had this version or a later one.
    ADD superseded_at timestamptz,
    -- NULL for a letter that is not meant for a topic.
    ADD relay text CHECK (relay IN ('waiting', 'published', 'parked')),
    -- Why the broker refused a parked letter.
    ADD relay_error text,
    -- Until then one replica is publishing it, and the others leave it alone.
    ADD relay_leased_until timestamptz;

CREATE INDEX dead_letters_to_relay ON dead_letters (sink, generation, id) WHERE relay = 'waiting';
CREATE INDEX dead_letters_by_age ON dead_letters (sink, failed_at);
