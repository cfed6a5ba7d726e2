version: 2
updates:
  - package-ecosystem: gomod
    directories: [/, /test, /tools/*]
    schedule: { interval: weekly }
    groups:
      go: { patterns: ["*"] }
  - package-ecosystem: github-actions
    directory: /
    schedule: { interval: monthly }
