#!/bin/sh
# unpack-cmocka.sh ARCHITECTURE FOLDER
#
# Unpacks Debian's or Ubuntu's cmocka packages into FOLDER. apt checks their signatures as usual,
# but keeps its state there too, so this needs no root and changes nothing on the system.
set -eu
mkdir -p "$2/apt/lists/partial"
cd "$2/apt"
architecture=$1

private_apt() {
  apt-get -qq -o Dir::State::Lists="$PWD/lists" -o Dir::State::status=/dev/null \
    -o Dir::Cache="$PWD" -o APT::Sandbox::User="$(id -un)" \
    -o APT::Architecture="$architecture" -o APT::Architectures="$architecture" -c no-hooks "$@"
}

printf '#clear APT::Update::%s;\n' Pre-Invoke Post-Invoke Post-Invoke-Success >no-hooks
private_apt update
private_apt download libcmocka0 libcmocka-dev
for package in *.deb; do dpkg-deb --extract "$package" ..; done
cd ..
rm -r apt
