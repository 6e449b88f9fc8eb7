# shellcheck shell=bash
# What the tests of Avro and Protobuf run: Confluent's Python serializers, and Apicurio as a real registry.

cache=${XDG_CACHE_HOME:-$HOME/.cache}/pgratchet
# The last line of releases that runs on Java 17.
apicurio_version=2.6.13.Final
python_requirements=$(dirname "${BASH_SOURCE[0]}")/requirements.txt

have_python() { cmp -s "$python_requirements" "$cache/python/requirements.txt"; }

have_apicurio() { [[ -e $cache/apicurio/registry.jar ]]; }

install_python() {
    if have_python; then return; fi
    python3 -c 'import ensurepip' 2>/dev/null || install_packages python3 python3-venv || return
    say "installing Python packages into $cache/python"
    python3 -m venv --clear "$cache/python" &&
        "$cache/python/bin/pip" install --quiet --disable-pip-version-check --requirement "$python_requirements" &&
        cp "$python_requirements" "$cache/python/"
}

install_apicurio() {
    if have_apicurio; then return; fi
    say "fetching Apicurio Registry into $cache/apicurio"
    local name=apicurio-registry-app folder=$cache/apicurio
    unpack_from_maven io.apicurio $name $apicurio_version all "$folder" &&
        mv "$folder/$name-$apicurio_version-runner.jar" "$folder/registry.jar"
}

# scripts/test decides what a missing one means.
install_registry_tools() {
    install_python || say "could not install the Python packages of $python_requirements"
    install_apicurio || say "could not fetch Apicurio Registry"
}
