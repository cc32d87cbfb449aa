apiVersion: v2
name: pillard
description: Compiles SaltStack pillar and serves it over HTTP, never stale
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.27.0-0"
keywords: [salt, saltstack, pillar]
