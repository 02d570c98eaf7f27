float:
  any: &cbindex
  - base_args: ['@metric']
    constructor: Cbindex
    disabled: false
    docker_tag: ann-benchmarks-cbindex
    module: ann_benchmarks.algorithms.cbindex
    name: cbindex
    run_groups:
      default:
        args: []
        query_args: [[0.5, 0.7, 0.8, 0.9, 0.95, 0.98, 0.99, 0.995, 0.999, 1]]
bit:
  hamming: *cbindex
