- id: masa-spec-fmt
  name: masa-spec fmt
  description: Lay out .masa files in the standard way
  entry: masa-spec fmt
  language: python
  files: \.masa$
  require_serial: true

# It takes the whole repository, since a change to one file can break another that imports it.
- id: masa-spec-check
  name: masa-spec check
  description: Compile every .masa file
  entry: masa-spec check
  args: ["."]
  language: python
  files: \.masa$
  pass_filenames: false
