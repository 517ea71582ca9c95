# A batch job: it runs once, to its end.

job "welcome" {
  type = "batch"

  task "say" {
    driver = "raw_exec"

    config {
      command = "/bin/sh"
      args    = ["-c", "echo 'In another terminal, try `berth status` or `berth ui`. Ctrl-C stops it all.'"]
    }

    resources {
      cpu    = 20
      memory = 32
    }
  }
}
