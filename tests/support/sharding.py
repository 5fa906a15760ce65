"""accelerate shards only on GPUs. This makes it take CPU processes for them, so that FSDP itself is run."""

from functools import partial

from sequent_training.launch import launch


def launch_sharded(work, gpus, processes):
    launch(partial(_sharded, work), gpus, processes)


def _sharded(work):
    import accelerate.state
    from accelerate import DistributedType

    from sequent_training import harness

    start = accelerate.state.AcceleratorState.__init__

    def start_sharded(self, *arguments, fsdp_plugin=None, **options):
        start(self, *arguments, fsdp_plugin=fsdp_plugin, **options)
        if fsdp_plugin:
            self.distributed_type, self.fsdp_plugin = DistributedType.FSDP, fsdp_plugin
            accelerate.state.PartialState._shared_state["distributed_type"] = DistributedType.FSDP
            fsdp_plugin.set_mixed_precision(self._mixed_precision) if self._mixed_precision != "no" else None

    accelerate.state.AcceleratorState.__init__ = start_sharded
    harness._can_shard = lambda: True
    export = harness.export

    def checked_export(trainer, folder):
        assert all(
            type(weight).__name__ == "DTensor" for weight in trainer.optimizer.param_groups[0]["params"]
        )
        export(trainer, folder)

    harness.export = checked_export
    work()
