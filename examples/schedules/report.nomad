# Launched every night, or now with `berth launch report`.

job "report" {
  type = "batch"

  periodic {
    crons            = ["30 2 * * *"]
    time_zone        = "Europe/Lisbon"
    prohibit_overlap = true
  }

  task "write" {
    driver = "raw_exec"

    config {
      command = "/bin/sh"
      args    = ["-c", "echo \"disk use on $(date +%F):\"; df -h /"]
    }

    resources {
      cpu    = 20
      memory = 32
    }
  }
}
