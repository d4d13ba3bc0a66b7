#!/bin/bash
# Stands in for the script inside the runtime's installer. It leaves the container runtime's settings to its caller.
set -e
PACKAGE_VERSION=REPLACE_VERSION
dir=/usr/local/Ascend/Ascend-Docker-Runtime
if [ -e agreement.txt ]; then
	cat agreement.txt
	read -r -p 'Do you accept the EULA? [Y/N] ' answer
	[ "$answer" = Y ] || exit 0
fi
install -d -m 750 $dir /etc/ascend-docker-runtime.d
install -m 550 ascend-docker-* $dir
install -m 440 base.list /etc/ascend-docker-runtime.d
printf 'version=v%s\ninstall-scene=%s\n' $PACKAGE_VERSION "${2#--install-scene=}" >$dir/ascend_docker_runtime_install.info
chmod 640 $dir/ascend_docker_runtime_install.info
