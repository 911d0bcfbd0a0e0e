# "goreleaser release --snapshot --clean" builds every package into dist/ and publishes nothing.
version: 2
project_name: mcp-bridge

before:
  hooks:
    - mkdir -p dist-completions
    - sh -c 'for shell in bash zsh fish; do go run . completion $shell > dist-completions/mcp-bridge.$shell; done'
    - sh -c 'go run . completion powershell > dist-completions/mcp-bridge.ps1'

builds:
  - env: [CGO_ENABLED=0]
    goos: [linux, darwin, windows]
    goarch: [amd64, arm64]
    flags: [-trimpath]
    tags: [urfave_cli_no_docs] # leaves out the library's Markdown and man page writers
    ldflags: ["-s -w -X mcp-bridge/internal/cli.version={{ .Version }}"]
    mod_timestamp: "{{ .CommitTimestamp }}"

archives:
  - formats: [tar.gz]
    format_overrides:
      - goos: windows
        formats: [zip]
    files:
      - README.md
      - CHANGELOG.md
      - docs/*.md
      - src: dist-completions/*
        dst: completions
        strip_parent: true

nfpms:
  - formats: [deb]
    description: Joins the stdio and Streamable HTTP transports of the Model Context Protocol.
    maintainer: mcp-bridge maintainers
    section: net
    recommends: [ca-certificates]
    contents:
      - src: dist-completions/mcp-bridge.bash
        dst: /usr/share/bash-completion/completions/mcp-bridge
      - src: dist-completions/mcp-bridge.zsh
        dst: /usr/share/zsh/vendor-completions/_mcp-bridge
      - src: dist-completions/mcp-bridge.fish
        dst: /usr/share/fish/vendor_completions.d/mcp-bridge.fish
      - src: README.md
        dst: /usr/share/doc/mcp-bridge/README.md
      - src: docs/*.md
        dst: /usr/share/doc/mcp-bridge/docs

checksum:
  name_template: checksums.txt

changelog:
  disable: true
