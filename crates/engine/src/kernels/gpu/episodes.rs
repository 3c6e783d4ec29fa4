//! Dispatches the adapter and the head on a batch of episodes.

use burn::tensor::{Device, Tensor};
use cubecl::prelude::*;
use evofa_core::Result;

use super::{
    HeadWeights, SourceInput,
    buffers::{get_client, pad_matrices, pad_rows},
    evofa::{GRADIENT_PHASE, PHASE_COUNT, ParametersLaunch, ScheduleLaunch, adapt_episodes},
    heads::{BypassLaunch, HeadSettings, HeadSettingsLaunch, score_queries},
    layout::{EpisodeInput, Group, MAX_UNSPLIT_ROWS, count_logits, count_padded_operations, lay_out_episodes},
    matmul::TILE_ROWS,
    queue::{Buffer, Queue, WORKGROUP_SIZE, Workload, get_workgroup_shape, upload_values},
};
use crate::kernels::geometry::resize_rows;

/// An adapter and a head whose weights are on the GPU.
pub struct EpisodeKernels {
    client: Client,
    width: usize,
    adapter: Buffer,
    head: (HeadSettings, Buffer),
}

impl EpisodeKernels {
    /// Uploads the weights of an adapter and a head from the CPU.
    ///
    /// # Shapes
    /// - adapter: `[width, width]`, `[1, width]` and `[width, width]`
    pub fn new(adapter: [Tensor<2>; 3], head: HeadWeights, device: &Device) -> Result<Self> {
        let (client, [width, _]) = (get_client(device), adapter[0].dims());
        let adapter = upload_values(&client, &adapter.map(pad_matrices).concat())?;
        Ok(Self { head: (head.settings, upload_values(&client, &head.values)?), adapter, width, client })
    }

    /// Computes the logits of all episodes, with one read-back.
    ///
    /// # Shapes
    /// - embeddings: `[rows, width + bypass_width]`
    /// - output: each episode's `[queries, classes]`, concatenated
    pub async fn compute_logits(
        &self,
        embeddings: &[f32],
        bypass_width: usize,
        episodes: &[EpisodeInput<'_>],
        sources: &SourceInput,
    ) -> Result<Vec<f32>> {
        let rows = embeddings.chunks(self.width + bypass_width).map(|row| row.split_at(self.width));
        let (inputs, bypass): (Vec<_>, Vec<_>) = rows.unzip();
        let mut table = resize_rows(&inputs.concat(), self.width, self.width.next_multiple_of(4));
        table.extend(sources.table.clone().map(pad_rows).unwrap_or_default());
        let (indices, groups) = lay_out_episodes(self.width, episodes, sources, inputs.len());
        let mut queue = Queue::new(&self.client, Workload::Episodes);
        let (table, indices) = (queue.upload_values(&table)?, queue.upload_values(&indices)?);
        let bypass_table = queue.upload_values(&self.build_bypass_table(&bypass, episodes))?;
        let bypass_shape = [bypass.len(), bypass_width.div_ceil(4)];
        let scratch = queue.allocate_values(4 * groups.iter().map(|group| group.scratch_vectors).max().unwrap_or(1))?;
        let logits = queue.allocate_values(episodes.iter().map(count_logits).sum())?;
        for group in &groups {
            self.dispatch_adapter(&mut queue, group, sources, [&table, &self.adapter, &indices, &scratch])?;
            let buffers = [&scratch, &self.head.1, &indices, &bypass_table, &logits];
            self.dispatch_head(&mut queue, group, buffers, bypass_shape)?;
        }
        queue.read_values(logits.handle).await
    }

    /// Returns the padded `rows`, followed by each episode's support mean if the head centres on it.
    fn build_bypass_table(&self, rows: &[&[f32]], episodes: &[EpisodeInput<'_>]) -> Vec<f32> {
        let (mut table, width) = (rows.concat(), rows[0].len());
        if width == 0 {
            // A binding cannot be empty.
            return vec![0.0; 4];
        }
        for (episode, _) in episodes.iter().filter(|_| self.head.0.uses_support_mean()) {
            let sum_column = |column: usize| episode.support.iter().map(|&row| rows[row][column]).sum::<f32>();
            table.extend((0..width).map(|column| sum_column(column) / episode.support.len() as f32));
        }
        resize_rows(&table, width, width.next_multiple_of(4))
    }

    fn dispatch_adapter(
        &self,
        queue: &mut Queue,
        group: &Group,
        sources: &SourceInput,
        buffers: [&Buffer; 4],
    ) -> Result<()> {
        let part_count = if group.row_count > MAX_UNSPLIT_ROWS { group.row_count.div_ceil(4 * TILE_ROWS) } else { 1 };
        let (workgroup_count, [inner_rate, outer_rate]) = (group.episode_count * part_count, sources.rates);
        let phase_count = group.step_count * PHASE_COUNT + GRADIENT_PHASE;
        let phase_operations = group.step_operations / PHASE_COUNT as f64;
        let longest_operations =
            count_padded_operations(group.row_count, self.width) / (PHASE_COUNT * part_count) as f64;
        let submission_phases = queue.plan_submission_size(phase_count, [phase_operations, longest_operations]);
        // Only a dispatch boundary synchronises workgroups.
        let max_phases = if part_count > 1 { 1 } else { submission_phases };
        for first_phase in (0..phase_count).step_by(max_phases) {
            let end_phase = phase_count.min(first_phase.saturating_add(max_phases));
            let dispatch_phases = if max_phases == 1 && first_phase % PHASE_COUNT == GRADIENT_PHASE {
                PHASE_COUNT
            } else {
                end_phase - first_phase
            };
            let operations = phase_operations * dispatch_phases as f64 / workgroup_count as f64;
            // SAFETY: the descriptors' offsets lie within the buffers, and the episodes' rows within the table.
            queue.dispatch_workgroups(workgroup_count, operations, |client, grid, range| unsafe {
                let ([table, adapter, indices, scratch], shape) = (buffers.map(Buffer::bind), get_workgroup_shape());
                let schedule = ScheduleLaunch::new(
                    group.first_episode * part_count + range.start,
                    part_count,
                    first_phase,
                    end_phase,
                );
                let parameters = ParametersLaunch::new(
                    self.width.div_ceil(4),
                    sources.snapshot_count.max(1),
                    sources.sample_size,
                    inner_rate,
                    outer_rate,
                );
                adapt_episodes::launch_unchecked(
                    client, grid, shape, table, adapter, indices, scratch, schedule, parameters,
                );
            })?;
            if end_phase < phase_count && end_phase.is_multiple_of(submission_phases) {
                queue.submit_pending()?;
            }
        }
        Ok(())
    }

    fn dispatch_head(
        &self,
        queue: &mut Queue,
        group: &Group,
        buffers: [&Buffer; 5],
        [row_count, bypass_vectors]: [usize; 2],
    ) -> Result<()> {
        let (head, [query_count, class_count, support_count]) = (self.head.0, group.head_shape);
        let part_count = (query_count * class_count).div_ceil(WORKGROUP_SIZE);
        let operations =
            WORKGROUP_SIZE * (self.width + 4 * bypass_vectors) * head.count_row_passes(support_count, class_count);
        // SAFETY: the descriptors' offsets lie within the buffers, which were sized from the same layout.
        queue.dispatch_workgroups(group.episode_count * part_count, operations as f64, |client, grid, range| unsafe {
            let ([scratch, weights, indices, table, logits], shape) =
                (buffers.map(Buffer::bind), get_workgroup_shape());
            let head = HeadSettingsLaunch::new(head.kind, head.factor, head.hidden_vector_count);
            let (first, stride) = (group.first_episode * part_count + range.start, self.width.div_ceil(4));
            let bypass = BypassLaunch::new(row_count, bypass_vectors);
            score_queries::launch_unchecked(
                client, grid, shape, scratch, weights, indices, table, logits, head, bypass, first, part_count, stride,
            );
        })
    }
}
