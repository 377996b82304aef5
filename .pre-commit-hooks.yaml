- id: hpcgen-check
  name: hpcgen check
  description: Find the faults in LSF, PBS and Slurm job scripts
  # Most shell scripts are not jobs, and a checkout has no log folders.
  entry: hpcgen check --ignore no-directives --ignore log-folder
  language: python
  types: [text]
  files: \.(sh|bash|csh|lsf|bsub|slurm|sbatch|pbs|qsub|job|sub)$
- id: hpcgen-profile-test
  name: hpcgen profile test
  description: Compare what a site's sample jobs give with their golden files
  entry: hpcgen profile test
  language: python
  # A template may have any name, and a deleted file counts too.
  always_run: true
  pass_filenames: false
