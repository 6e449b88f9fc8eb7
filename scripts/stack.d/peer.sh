# shellcheck shell=bash
# The benchmark's peer: Debezium's JDBC sink. Kafka Connect itself is among Kafka's jars.

peer_version=3.6.0.Final
peer_plugins=${XDG_CACHE_HOME:-$HOME/.cache}/pgratchet/debezium-$peer_version

peer_install() {
    local name=debezium-connector-jdbc
    if [[ ! -d $peer_plugins/$name ]]; then
        say "fetching Debezium's JDBC sink into $peer_plugins"
        unpack_from_maven io.debezium $name $peer_version plugin "$peer_plugins" || die "Maven could not fetch $name"
    fi
    emit STACK_PEER_PLUGINS "$peer_plugins"
}
