version: "2"

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errorlint
    - gocheckcompilerdirectives
    - godox
    - lll
    - misspell
    - nolintlint
    - revive
    - unconvert
    - usestdlibvars
    - wastedassign
  settings:
    # The import table of docs/architecture.md: a row imports only itself and the rows below it.
    # Each rule names the files of the lower rows, and denies them one row.
    depguard:
      rules:
        commands:
          files:
            - "**/internal/{doctor,status,install,cluster,health,record,pack,sbom,build,format,oci,text,podspec,nodelabel,agent}/**"
            - "**/pkg/{install,build,mirror,bundle,recipe}/**"
            - "!$test"
          deny:
            - pkg: github.com/kubectl-accel/kubectl-accel/internal/cli
            - pkg: github.com/kubectl-accel/kubectl-accel/internal/targets
            - pkg: github.com/kubectl-accel/kubectl-accel/internal/fleet
            - pkg: github.com/kubectl-accel/kubectl-accel/internal/watch
        runs:
          files:
            - "**/internal/{install,cluster,health,record,pack,sbom,build,format,oci,text,podspec,nodelabel,agent}/**"
            - "**/pkg/{build,mirror,bundle,recipe}/**"
            - "!$test"
          deny:
            - pkg: github.com/kubectl-accel/kubectl-accel/pkg/install
            - pkg: github.com/kubectl-accel/kubectl-accel/internal/doctor
            - pkg: github.com/kubectl-accel/kubectl-accel/internal/status
        acting:
          files:
            - "**/internal/{cluster,health,record,pack,sbom,build,format,oci,text,podspec,nodelabel,agent}/**"
            - "**/pkg/{build,mirror,bundle,recipe}/**"
            - "**/internal/install/{plan,render,adopt,fence,rival,hoststep,inventory}/**"
            - "!$test"
          deny:
            - pkg: github.com/kubectl-accel/kubectl-accel/internal/install/source
            - pkg: github.com/kubectl-accel/kubectl-accel/internal/install/clusterstore
            - pkg: github.com/kubectl-accel/kubectl-accel/internal/install/objects
            - pkg: github.com/kubectl-accel/kubectl-accel/internal/install/nodetask
            - pkg: github.com/kubectl-accel/kubectl-accel/internal/install/rollout
        cluster:
          files:
            - "**/internal/{health,record,pack,sbom,build,format,oci,text,podspec,nodelabel,agent}/**"
            - "**/pkg/{build,mirror,bundle,recipe}/**"
            - "**/internal/install/{plan,render,adopt,fence,rival,hoststep,inventory}/**"
            - "!$test"
          deny:
            - pkg: github.com/kubectl-accel/kubectl-accel/internal/cluster
            - pkg: k8s.io/client-go/kubernetes$
            - pkg: k8s.io/client-go/kubernetes/typed
            - pkg: k8s.io/client-go/dynamic
            - pkg: k8s.io/client-go/rest
        deciding:
          files:
            - "**/internal/{health,record,pack,sbom,build,format,oci,text,podspec,nodelabel,agent}/**"
            - "**/pkg/{build,mirror,bundle,recipe}/**"
            - "!$test"
          deny:
            - pkg: github.com/kubectl-accel/kubectl-accel/internal/install
        records:
          files:
            - "**/internal/{pack,sbom,build,format,oci,text,podspec,nodelabel,agent}/**"
            - "**/pkg/{build,mirror,bundle,recipe}/**"
            - "!$test"
          deny:
            - pkg: github.com/kubectl-accel/kubectl-accel/internal/health
            - pkg: github.com/kubectl-accel/kubectl-accel/internal/record
        building:
          files:
            - "**/internal/{format,oci,text,podspec,nodelabel,agent}/**"
            - "**/pkg/{bundle,recipe}/**"
            - "!$test"
          deny:
            - pkg: github.com/kubectl-accel/kubectl-accel/pkg/build
            - pkg: github.com/kubectl-accel/kubectl-accel/pkg/mirror
            - pkg: github.com/kubectl-accel/kubectl-accel/internal/pack
            - pkg: github.com/kubectl-accel/kubectl-accel/internal/sbom
            - pkg: github.com/kubectl-accel/kubectl-accel/internal/build
        formats:
          files:
            - "**/internal/{text,podspec,nodelabel,agent}/**"
            - "!$test"
          deny:
            - pkg: github.com/kubectl-accel/kubectl-accel/pkg/bundle
            - pkg: github.com/kubectl-accel/kubectl-accel/pkg/recipe
            - pkg: github.com/kubectl-accel/kubectl-accel/internal/format
            - pkg: github.com/kubectl-accel/kubectl-accel/internal/oci
        agent:
          files: ["**/internal/agent/**", "**/cmd/accel-agent/**", "!$test"]
          list-mode: lax
          allow: [github.com/kubectl-accel/kubectl-accel/internal/agent]
          deny:
            - {pkg: github.com/kubectl-accel/kubectl-accel, desc: "embed.go ships only the agent's own folder"}
        product:
          files: ["**/{cmd,internal,pkg}/**", "!**/test/**", "!$test"]
          deny:
            - {pkg: github.com/kubectl-accel/kubectl-accel/test, desc: stand-ins never reach the product}
    lll:
      line-length: 140
    nolintlint:
      require-explanation: true
      require-specific: true
    revive:
      rules:
        - name: context-keys-type
        - name: error-naming
        - name: error-return
        - name: exported
        - name: indent-error-flow
        - name: package-comments
        - name: receiver-naming
        - name: superfluous-else
        - name: var-naming
  exclusions:
    presets:
      # Printing, and Close or Remove whose failure changes nothing.
      - std-error-handling

formatters:
  enable:
    - gofmt

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
