# The hooks use the project's own pinned tools, so they agree with .ci/run.
repos:
  - repo: local
    hooks:
      - id: lint
        name: ruff check
        entry: ./dev ruff check --fix
        language: system
        types: [python]
      - id: format
        name: ruff format
        entry: ./dev ruff format
        language: system
        types_or: [python, markdown]
      - id: imports
        name: lint-imports
        entry: ./dev lint-imports
        language: system
        files: ^jaxrl/
        pass_filenames: false
      - id: types
        name: mypy
        entry: ./dev mypy
        language: system
        files: ^jaxrl/
        pass_filenames: false
